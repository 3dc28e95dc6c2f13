//! `ebb runtime install`: puts the pinned official ONNX Runtime where the plugin finds it.
//!
//! The library comes from the official wheel. pip fetches it, so the user's mirror, proxy and certificates
//! apply. Nothing from the wheel is run, and nothing is unpacked before its hash is checked.

use std::fs::{self, File, Permissions};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ebb_cli::error::{Cause, Failure, Result};
use serde_json::json;
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use crate::console::{Console, note};
use crate::paths;

const VERSION: &str = "1.32.0";
const LIBRARY: &str = "libonnxruntime.so.1.32.0";

/// A file to take out of the wheel.
struct Member {
    folder: &'static str,
    name: &'static str,
    mode: u32,
}

/// The library is last, so that once it is there, so is the rest.
const FILES: [Member; 4] = [
    Member { folder: "onnxruntime", name: "LICENSE", mode: 0o644 },
    Member { folder: "onnxruntime", name: "ThirdPartyNotices.txt", mode: 0o644 },
    Member { folder: "onnxruntime/capi", name: "libonnxruntime_providers_shared.so", mode: 0o755 },
    Member { folder: "onnxruntime/capi", name: LIBRARY, mode: 0o755 },
];

/// More than any pinned file, so that a wrong one is refused without being read to its end.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// `python3 -m pip`, but with no imports from the working folder. That stays the user's, since pip's settings
/// may name paths from there.
const RUN_PIP: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
import runpy
runpy.run_module('pip', run_name='__main__', alter_sys=True)";

/// Turns off pip's rules for what goes into the user's Python projects. Nothing goes there, and the wheel's hash
/// is checked here. A variable overrides pip's configuration files too, unless it is empty.
const NO_PROJECT_RULES: [(&str, &str); 5] = [
    ("PIP_REQUIRE_VIRTUALENV", "0"),
    ("PIP_REQUIRE_VENV", "0"),
    ("PIP_REQUIRE_HASHES", "0"),
    ("PIP_CONSTRAINT", "/dev/null"),
    ("PIP_REQUIREMENT", "/dev/null"),
];

/// The official build for one architecture.
struct Build {
    arch: &'static str,
    wheel_sha256: &'static str,
    library_sha256: &'static str,
}

const BUILDS: [Build; 2] = [
    Build {
        arch: "x86_64",
        wheel_sha256: "5a34fc4dfeb5a7b4a74c95dcba1e773d722abda720b474edf1b0c419dc6d163d",
        library_sha256: "6c1585d1bbf45b0712ea4a21b705c5fcb4ba04ff2e30f1fbf81a49faf658638f",
    },
    Build {
        arch: "aarch64",
        wheel_sha256: "2303372a85299b6757b0e11e1cbf13e410ddf7e10c37f4b37e99d1c90e7daf7c",
        library_sha256: "49852228a93995158b2a813d4df487d47a1b76b0eaa894507ef49e91b6d7954a",
    },
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Install from this copy of the official wheel, with no network or Python
    #[arg(long, value_name = "WHEEL")]
    from: Option<PathBuf>,
    /// Where to install [default: ~/.cache/ebb/runtime-ARCH]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The architecture to install for
    #[arg(long, default_value = std::env::consts::ARCH, value_parser = BUILDS.map(|build| build.arch))]
    arch: String,
    /// Install again even if an intact copy is there
    #[arg(long)]
    force: bool,
}

pub fn execute(args: Args, console: &Console) -> Result<()> {
    let build = BUILDS.iter().find(|build| build.arch == args.arch).expect("clap allows only these");
    let dir = args.dir.map_or_else(|| paths::user_cache(&format!("runtime-{}", build.arch), "--dir"), Ok)?;
    let changed = args.force || !is_intact(&dir, build);
    if changed {
        fs::create_dir_all(&dir).map_err(Failure::file("create", &dir))?;
        let wheel = match &args.from {
            Some(path) => read_checked(path, build)?,
            None => download(build)?,
        };
        note(format_args!("The hash matches. Unpacking into {}", dir.display()));
        unpack(&wheel, &dir).map_err(Failure::file("install into", &dir))?;
    }
    let path = dir.join(LIBRARY).display().to_string();
    console
        .report(&json!({ "version": VERSION, "arch": build.arch, "path": path, "changed": changed }), || {
            format!("ONNX Runtime {VERSION} is {} installed: {path}", if changed { "now" } else { "already" })
        })
}

fn is_intact(dir: &Path, build: &Build) -> bool {
    FILES.iter().all(|member| dir.join(member.name).is_file())
        && read(&dir.join(LIBRARY)).is_ok_and(|bytes| sha256(&bytes) == build.library_sha256)
}

fn wheel_name(build: &Build) -> String {
    format!("onnxruntime-{VERSION}-cp311-cp311-manylinux_2_28_{}.whl", build.arch)
}

fn download(build: &Build) -> Result<Vec<u8>> {
    note(format_args!("Fetching ONNX Runtime {VERSION} for {} with pip", build.arch));
    let folder = tempfile::tempdir().map_err(Failure::file("make a folder in", &std::env::temp_dir()))?;
    let status = Command::new("python3")
        .args(["-c", RUN_PIP, "download", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check"])
        .args(["--python-version=3.11", "--implementation=cp", "--dest"])
        .arg(folder.path())
        .arg(format!("onnxruntime=={VERSION}"))
        // As options, these two would only add to the user's lists.
        .env("PIP_ABI", "cp311")
        .env("PIP_PLATFORM", format!("manylinux_2_28_{}", build.arch))
        .envs(NO_PROJECT_RULES)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status();
    let name = wheel_name(build);
    let problem = match status {
        Ok(status) if status.success() => return read_checked(&folder.path().join(name), build),
        Ok(status) => format!("python3's `pip download` failed ({status})"),
        Err(error) => format!("cannot start python3, whose pip fetches the runtime: {error}"),
    };
    Err(Failure::new(
        Cause::Io,
        format!("{problem}. Without pip or a network, get {name} and pass it to --from"),
    ))
}

fn read_checked(path: &Path, build: &Build) -> Result<Vec<u8>> {
    let wheel = read(path).map_err(Failure::file("read", path))?;
    let found = sha256(&wheel);
    if found != build.wheel_sha256 {
        let message = format!(
            "{} is not {}: expected SHA-256 {}, found {found}",
            path.display(),
            wheel_name(build),
            build.wheel_sha256
        );
        return Err(Failure::new(Cause::Runtime, message));
    }
    Ok(wheel)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Each file is renamed into place, so no process sees half of one and those that use the old one keep it.
fn unpack(wheel: &[u8], dir: &Path) -> io::Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(wheel))?;
    for Member { folder, name, mode } in FILES {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        io::copy(&mut archive.by_name(&format!("{folder}/{name}"))?, &mut file)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(dir.join(name))?;
    }
    Ok(())
}
