//! The official builds of ONNX Runtime that can be installed, each pinned by its hash.

/// Which execution providers a build has, beside the CPU's.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Flavour {
    /// None
    Cpu,
    /// CUDA and TensorRT. They need NVIDIA's driver, and CUDA 13 on the library path
    Cuda,
    /// OpenVINO, which it brings with it
    Openvino,
}

pub struct Build {
    pub flavour: Flavour,
    pub arch: &'static str,
    pub package: &'static str,
    pub version: &'static str,
    pub wheel_sha256: &'static str,
    pub library_sha256: &'static str,
    /// What its providers need of the wheel's other libraries.
    pub provider_files: &'static [&'static str],
}

pub const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

const CPU: Build = Build {
    flavour: Flavour::Cpu,
    arch: "x86_64",
    package: "onnxruntime",
    version: "1.32.0",
    wheel_sha256: "5a34fc4dfeb5a7b4a74c95dcba1e773d722abda720b474edf1b0c419dc6d163d",
    library_sha256: "6c1585d1bbf45b0712ea4a21b705c5fcb4ba04ff2e30f1fbf81a49faf658638f",
    provider_files: &[],
};

pub const BUILDS: [Build; 4] = [
    CPU,
    Build {
        arch: "aarch64",
        wheel_sha256: "2303372a85299b6757b0e11e1cbf13e410ddf7e10c37f4b37e99d1c90e7daf7c",
        library_sha256: "49852228a93995158b2a813d4df487d47a1b76b0eaa894507ef49e91b6d7954a",
        ..CPU
    },
    Build {
        flavour: Flavour::Cuda,
        package: "onnxruntime_gpu",
        wheel_sha256: "04d62a0c3df806ece84aa0021b5a5fa7f0ec4a677e96703fb6d7b64c49f12580",
        library_sha256: "61fa9201253ff6365ffc7a32e3f2a7ff1b26eefa39c57f0896b39c41b87f9b10",
        provider_files: &["libonnxruntime_providers_cuda.so", "libonnxruntime_providers_tensorrt.so"],
        ..CPU
    },
    Build {
        flavour: Flavour::Openvino,
        arch: "x86_64",
        package: "onnxruntime_openvino",
        version: "1.24.1",
        wheel_sha256: "3007c803634cc69c6d52af1dea7ce729d9bb62b9a11070fd2f959119199007a8",
        library_sha256: "2d963a419b96018b79dfe63bb50120ddcb724149912a8a6d8ac747a557c089f4",
        provider_files: &[
            "libonnxruntime_providers_openvino.so",
            "libopenvino.so.2541",
            "libopenvino_auto_plugin.so",
            "libopenvino_hetero_plugin.so",
            "libopenvino_intel_cpu_plugin.so",
            "libopenvino_intel_gpu_plugin.so",
            "libopenvino_intel_npu_plugin.so",
            "libopenvino_onnx_frontend.so.2541",
            "libtbb.so.12",
            "libtbbmalloc.so",
        ],
    },
];

/// A file to take out of a wheel.
pub struct Member {
    pub folder: &'static str,
    pub name: String,
    pub mode: u32,
}

impl Flavour {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Openvino => "openvino",
        }
    }
}

impl Build {
    pub fn wheel_name(&self) -> String {
        format!("{}-{}-cp311-cp311-manylinux_2_28_{}.whl", self.package, self.version, self.arch)
    }

    pub fn library_name(&self) -> String {
        format!("libonnxruntime.so.{}", self.version)
    }

    /// Its folder in the user's cache. The plugin looks only in that of the CPU's build.
    pub fn folder_name(&self) -> String {
        match self.flavour {
            Flavour::Cpu => format!("runtime-{}", self.arch),
            other => format!("runtime-{}-{}", self.arch, other.name()),
        }
    }

    /// The runtime is last, so that once it is there, so is the rest.
    pub fn members(&self) -> impl Iterator<Item = Member> {
        let text = |name: &str| Member { folder: "onnxruntime", name: name.into(), mode: 0o644 };
        let library = |name: &str| Member { folder: "onnxruntime/capi", name: name.into(), mode: 0o755 };
        let libraries = self.provider_files.iter().copied().chain(["libonnxruntime_providers_shared.so"]);
        ["LICENSE", "ThirdPartyNotices.txt"]
            .map(text)
            .into_iter()
            .chain(libraries.map(library))
            .chain([library(&self.library_name())])
    }
}
