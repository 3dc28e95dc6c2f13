//! Java's tensors as inputs and buffers, and outputs as Java objects.

use crate::failure::{Result, argument};
use ebb_host::{Buffer, DType, DynTensor, DynView, Value, ValueKind};
use jni::objects::{JByteArray, JByteBuffer, JLongArray, JObject, JObjectArray};
use jni::{Env, JValue, jni_sig, jni_str};
use std::ops::Range;

/// What an `ebb.Tensor` holds.
pub enum JavaTensor {
    /// The memory of a direct `ByteBuffer`, valid while Java keeps that alive.
    Direct {
        dtype: DType,
        shape: Vec<usize>,
        start: *mut u8,
        size: usize,
    },
    Strings(DynTensor),
}

impl JavaTensor {
    pub fn read(env: &mut Env, tensor: &JObject) -> Result<Self> {
        let code = env.get_field(tensor, jni_str!("code"), jni_sig!("I"))?.i()?;
        let dtype = DType::from_code(code).ok_or_else(|| argument(format!("unknown element type {code}")))?;
        let sizes = env.get_field(tensor, jni_str!("shape"), jni_sig!("[J"))?.l()?;
        let sizes = env.cast_local::<JLongArray>(sizes)?;
        let shape: Vec<_> = read_longs(env, &sizes)?.into_iter().map(|size| size as usize).collect();

        if dtype == DType::String {
            let array = env.get_field(tensor, jni_str!("strings"), jni_sig!("[[B"))?.l()?;
            let array = env.cast_local::<JObjectArray<JByteArray>>(array)?;
            let mut strings = Vec::new();
            for index in 0..array.len(env)? {
                let string = array.get_element(env, index)?;
                strings.push(env.convert_byte_array(&string)?);
                env.delete_local_ref(string);
            }
            return Ok(Self::Strings(DynTensor::from_strings(shape, strings)?));
        }
        let data = env.get_field(tensor, jni_str!("data"), jni_sig!("Ljava/nio/ByteBuffer;"))?.l()?;
        let data = env.cast_local::<JByteBuffer>(data)?;
        let size = env.get_direct_buffer_capacity(&data)?;
        // An empty buffer may have no address.
        let start = if size == 0 {
            std::ptr::dangling_mut::<u64>().cast()
        } else {
            env.get_direct_buffer_address(&data)?
        };
        Ok(Self::Direct { dtype, shape, start, size })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (one, other) = (self.addresses(), other.addresses());
        one.start.max(other.start) < one.end.min(other.end)
    }

    fn addresses(&self) -> Range<usize> {
        match self {
            Self::Direct { start, size, .. } => start.addr()..start.addr() + size,
            Self::Strings(_) => 0..0,
        }
    }

    /// # Safety
    /// The Java buffer stays alive, and nothing writes it, while the view exists.
    pub unsafe fn view(&self) -> Result<DynView<'_>> {
        match self {
            Self::Direct { dtype, shape, start, size } => {
                // SAFETY: these are the Java buffer's bytes, which the caller keeps alive and unchanged.
                let bytes = unsafe { std::slice::from_raw_parts(*start, *size) };
                Ok(DynView::from_bytes(*dtype, shape, bytes)?)
            }
            Self::Strings(strings) => Ok(strings.view()),
        }
    }

    /// # Safety
    /// The Java buffer stays alive, and nothing else uses it, while the result exists.
    pub unsafe fn buffer(&self) -> Result<Buffer<'_>> {
        let Self::Direct { dtype, shape, start, size } = self else {
            return Err(argument("an output cannot be written into a tensor of strings".into()));
        };
        // SAFETY: these are the Java buffer's bytes, which the caller keeps alive and gives to nobody else.
        let bytes = unsafe { std::slice::from_raw_parts_mut(*start, *size) };
        Ok(Buffer::from_bytes(*dtype, shape, bytes)?)
    }
}

pub fn read_longs(env: &Env, array: &JLongArray) -> Result<Vec<i64>> {
    let mut numbers = vec![0; array.len(env)?];
    array.get_region(env, 0, &mut numbers)?;
    Ok(numbers)
}

pub fn longs<'local>(env: &mut Env<'local>, numbers: impl AsRef<[i64]>) -> Result<JLongArray<'local>> {
    let array = JLongArray::new(env, numbers.as_ref().len())?;
    array.set_region(env, 0, numbers.as_ref())?;
    Ok(array)
}

/// An `Object[]`. Each element is made in a frame of its own, so that local references do not pile up.
pub fn objects<'local, T>(
    env: &mut Env<'local>,
    items: impl ExactSizeIterator<Item = T>,
    convert: impl for<'frame> Fn(&mut Env<'frame>, T) -> Result<JObject<'frame>>,
) -> Result<JObjectArray<'local>> {
    let array = JObjectArray::<JObject>::new(env, items.len(), JObject::null())?;
    for (index, item) in items.enumerate() {
        env.with_local_frame(16, |env| -> Result<()> {
            let element = convert(env, item)?;
            Ok(array.set_element(env, index, element)?)
        })?;
    }
    Ok(array)
}

/// A copy that Java owns: a `Tensor`, a `List`, a `Map`, or null for an empty optional.
pub fn to_java<'local>(env: &mut Env<'local>, value: &Value) -> Result<JObject<'local>> {
    let (builder, parts) = match value.kind()? {
        ValueKind::None => return Ok(JObject::null()),
        ValueKind::Tensor => return tensor_to_java(env, value.dyn_tensor()?.view()),
        ValueKind::Sequence => {
            (jni_str!("sequence"), objects(env, value.elements()?, |env, element| to_java(env, &element?))?)
        }
        ValueKind::Map => {
            let parts = <[_; 2]>::from(value.entries()?);
            (jni_str!("map"), objects(env, parts.iter(), |env, part| tensor_to_java(env, part.view()))?)
        }
        _ => {
            return Err(argument(
                "a sparse or opaque output cannot be read; choose the other outputs".into(),
            ));
        }
    };
    let signature = jni_sig!("([Ljava/lang/Object;)Ljava/lang/Object;");
    Ok(env.call_static_method(jni_str!("ebb/Native"), builder, signature, &[JValue::Object(&parts)])?.l()?)
}

fn tensor_to_java<'local>(env: &mut Env<'local>, tensor: DynView) -> Result<JObject<'local>> {
    let shape = longs(env, tensor.shape().iter().map(|&size| size as i64).collect::<Vec<_>>())?;
    let content: JObject = match (tensor.strings(), tensor.bytes().unwrap_or_default()) {
        (Some(strings), _) => {
            objects(env, strings, |env, string| Ok(env.byte_array_from_slice(string)?.into()))?.into()
        }
        (None, bytes) if i32::try_from(bytes.len()).is_err() => {
            return Err(argument(format!(
                "an output of {tensor:?} does not fit a ByteBuffer, which ends at 2 GiB"
            )));
        }
        (None, bytes) => {
            // SAFETY: `Native.tensor` only reads the buffer, and does not keep it.
            unsafe { env.new_direct_byte_buffer(bytes.as_ptr().cast_mut(), bytes.len()) }?.into()
        }
    };
    let arguments = [JValue::Int(tensor.dtype().code()), JValue::Object(&shape), JValue::Object(&content)];
    let signature = jni_sig!("(I[JLjava/lang/Object;)Lebb/Tensor;");
    Ok(env.call_static_method(jni_str!("ebb/Native"), jni_str!("tensor"), signature, &arguments)?.l()?)
}
