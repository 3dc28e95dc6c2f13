package ebb;

/** The element types of ONNX. Later versions may add more. */
public enum DType {
    /** IEEE single precision. */
    FLOAT32(1, 32),
    /** Unsigned, 8 bits. */
    UINT8(2, 8),
    /** Signed, 8 bits. */
    INT8(3, 8),
    /** Unsigned, 16 bits. */
    UINT16(4, 16),
    /** Signed, 16 bits. */
    INT16(5, 16),
    /** Signed, 32 bits. */
    INT32(6, 32),
    /** Signed, 64 bits. */
    INT64(7, 64),
    /** Text. */
    STRING(8, 0),
    /** One byte, 0 or 1. */
    BOOL(9, 8),
    /** IEEE half precision. */
    FLOAT16(10, 16),
    /** IEEE double precision. */
    FLOAT64(11, 64),
    /** Unsigned, 32 bits. */
    UINT32(12, 32),
    /** Unsigned, 64 bits. */
    UINT64(13, 64),
    /** Two singles, the real part first. */
    COMPLEX64(14, 64),
    /** Two doubles, the real part first. */
    COMPLEX128(15, 128),
    /** The upper half of a single. */
    BFLOAT16(16, 16),
    /** 8-bit float with 4 exponent bits and no infinity. */
    FLOAT8E4M3FN(17, 8),
    /** 8-bit float with 4 exponent bits, no infinity and no negative zero. */
    FLOAT8E4M3FNUZ(18, 8),
    /** 8-bit float with 5 exponent bits. */
    FLOAT8E5M2(19, 8),
    /** 8-bit float with 5 exponent bits, no infinity and no negative zero. */
    FLOAT8E5M2FNUZ(20, 8),
    /** Unsigned, two to a byte, the low bits first. */
    UINT4(21, 4),
    /** Signed, two to a byte, the low bits first. */
    INT4(22, 4),
    /** 4-bit float, two to a byte, the low bits first. */
    FLOAT4E2M1(23, 4),
    /** An 8-bit power of two. */
    FLOAT8E8M0(24, 8),
    /** Unsigned, four to a byte, the low bits first. */
    UINT2(25, 2),
    /** Signed, four to a byte, the low bits first. */
    INT2(26, 2);

    /** Its number in ONNX. */
    final int code;

    final int bits;

    DType(int code, int bits) {
        this.code = code;
        this.bits = bits;
    }

    static DType ofCode(int code) {
        for (DType dtype : values()) {
            if (dtype.code == code) {
                return dtype;
            }
        }
        throw new EbbException(EbbException.Kind.UNSUPPORTED, "element type " + code + " needs a newer ebb.jar");
    }
}
