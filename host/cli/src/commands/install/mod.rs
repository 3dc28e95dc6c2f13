//! `ebb runtime install`: puts a pinned official ONNX Runtime where the plugin finds it.
//!
//! The library comes from the official wheel. pip fetches it, so the user's mirror, proxy and certificates
//! apply. Nothing from the wheel is run, and nothing is unpacked before its hash is checked.

mod builds;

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
use builds::{ARCHITECTURES, BUILDS, Build, Flavour, Member};

/// More than any pinned file, so that a wrong one is refused without being read to its end.
const MAX_FILE_BYTES: u64 = 256 << 20;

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

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Which providers to bring beside the CPU's. Name a build that has some with --runtime, and use it with --isolate
    #[arg(long, value_name = "NAME", default_value = "cpu")]
    build: Flavour,
    /// Install from this copy of the official wheel, with no network or Python
    #[arg(long, value_name = "WHEEL")]
    from: Option<PathBuf>,
    /// Where to install [default: ~/.cache/ebb/runtime-ARCH, or runtime-ARCH-NAME for a build with providers]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The architecture to install for
    #[arg(long, default_value = std::env::consts::ARCH, value_parser = ARCHITECTURES)]
    arch: String,
    /// Install again even if an intact copy is there
    #[arg(long)]
    force: bool,
}

pub fn execute(args: Args, console: &Console) -> Result<()> {
    let Some(build) = BUILDS.iter().find(|build| build.arch == args.arch && build.flavour == args.build)
    else {
        let message = format!("there is no official {} build for {}", args.build.name(), args.arch);
        return Err(Failure::new(Cause::Unsupported, message));
    };
    let dir = args.dir.map_or_else(|| paths::user_cache(&build.folder_name(), "--dir"), Ok)?;
    let changed = args.force || !is_intact(&dir, build);
    if changed {
        fs::create_dir_all(&dir).map_err(Failure::file("create", &dir))?;
        let wheel = match &args.from {
            Some(path) => read_checked(path, build)?,
            None => download(build)?,
        };
        note(format_args!("The hash matches. Unpacking into {}", dir.display()));
        unpack(&wheel, build, &dir).map_err(Failure::file("install into", &dir))?;
    }
    let path = dir.join(build.library_name()).display().to_string();
    let (version, name) = (build.version, build.flavour.name());
    let json =
        json!({ "version": version, "arch": build.arch, "build": name, "path": path, "changed": changed });
    console.report(&json, || {
        let state = if changed { "now" } else { "already" };
        let installed = format!("ONNX Runtime {version} is {state} installed: {path}");
        match build.flavour {
            Flavour::Cpu => installed,
            _ => format!(
                "{installed}\nName it with --runtime or EBB_RUNTIME, and add --isolate --provider {name}"
            ),
        }
    })
}

fn is_intact(dir: &Path, build: &Build) -> bool {
    build.members().all(|member| dir.join(member.name).is_file())
        && read(&dir.join(build.library_name())).is_ok_and(|bytes| sha256(&bytes) == build.library_sha256)
}

fn download(build: &Build) -> Result<Vec<u8>> {
    note(format_args!("Fetching ONNX Runtime {} for {} with pip", build.version, build.arch));
    let folder = tempfile::tempdir().map_err(Failure::file("make a folder in", &std::env::temp_dir()))?;
    let status = Command::new("python3")
        .args(["-c", RUN_PIP, "download", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check"])
        .args(["--python-version=3.11", "--implementation=cp", "--dest"])
        .arg(folder.path())
        .arg(format!("{}=={}", build.package, build.version))
        // As options, these two would only add to the user's lists.
        .env("PIP_ABI", "cp311")
        .env("PIP_PLATFORM", format!("manylinux_2_28_{}", build.arch))
        .envs(NO_PROJECT_RULES)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status();
    let name = build.wheel_name();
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
            build.wheel_name(),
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
fn unpack(wheel: &[u8], build: &Build, dir: &Path) -> io::Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(wheel))?;
    for Member { folder, name, mode } in build.members() {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        io::copy(&mut archive.by_name(&format!("{folder}/{name}"))?, &mut file)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(dir.join(name))?;
    }
    Ok(())
}
