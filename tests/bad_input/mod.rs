//! Bad libraries, models and arguments. The C host checks the error, the retry and the baseline.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ebb_ffi::{EBB_INVALID_MODEL, EBB_IO};
use ebb_tests::{Build, Need, Run, iris, model, runtime, runtime_too_old, scratch};

use crate::harness::{Case, case, readelf, scenario, source};

pub const CASES: &[Case] = &[
    case!(missing_runtime),
    case!(runtime_cut_short),
    case!(runtime_of_another_architecture),
    case!(runtime_that_is_too_old).needs(&[Need::Conda]),
    case!(runtime_that_is_another_library),
    case!(runtime_that_is_no_library),
    case!(runtime_with_an_unknown_import),
    case!(runtime_with_an_unknown_relocation),
    case!(missing_model),
    case!(model_that_is_a_folder),
    case!(empty_model),
    case!(corrupt_models),
    case!(model_with_an_unknown_operator),
];

const HOST: &str = "bad_input/bad_input.c";

/// A host in which `start` must refuse this library, with each further argument in its message.
pub fn failing_start(library: &Path) -> Command {
    let mut host = scenario(HOST, "runtime");
    host.arg(library);
    host
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).expect("a file name")
}

/// The message must name the file and the cause.
#[track_caller]
fn refuses_runtime(library: &Path, cause: &str) {
    failing_start(library).args([file_name(library), cause]).succeeds();
}

#[track_caller]
fn refuses_model(file: &Path, status: i32, cause: &str) {
    scenario(HOST, "model").arg(file).arg(status.to_string()).args([file_name(file), cause]).succeeds();
}

/// A changed copy of a file, in the scratch folder of `test`.
fn altered(original: &Path, test: &str, change: impl FnOnce(&mut Vec<u8>)) -> PathBuf {
    let mut bytes = fs::read(original).unwrap();
    change(&mut bytes);
    let copy = scratch(test).join(file_name(original));
    fs::write(&copy, bytes).unwrap();
    copy
}

fn impostor() -> Build {
    Build::library(source("linking/impostor.c")).flag("-DENTRY")
}

fn missing_runtime() {
    refuses_runtime(&scratch("missing_runtime").join("absent.so"), "No such file");
}

fn runtime_cut_short() {
    for length in [20, 200, 4096, 10 << 20] {
        refuses_runtime(&altered(&runtime(), "cut_runtime", |bytes| bytes.truncate(length)), "truncated");
    }
}

fn runtime_of_another_architecture() {
    const MACHINE_OFFSET: usize = 18;
    let other = if cfg!(target_arch = "x86_64") { libc::EM_AARCH64 } else { libc::EM_X86_64 };
    let foreign = altered(&runtime(), "foreign_runtime", |bytes| {
        bytes[MACHINE_OFFSET..][..2].copy_from_slice(&other.to_le_bytes());
    });
    refuses_runtime(&foreign, "aarch64");
}

fn runtime_that_is_too_old() {
    refuses_runtime(&runtime_too_old(), "1.20");
}

fn runtime_that_is_another_library() {
    refuses_runtime(&Build::library(source("linking/impostor.c")).compile(), "OrtGetApiBase");
    refuses_runtime(&impostor().compile(), "");
}

fn runtime_that_is_no_library() {
    refuses_runtime(&iris(), "ELF");
}

fn runtime_with_an_unknown_import() {
    refuses_runtime(&impostor().flag("-DIMPORT=no_such_function").compile(), "no_such_function");
}

fn runtime_with_an_unknown_relocation() {
    const TYPE_OFFSET: usize = 8;
    const UNASSIGNED_TYPE: u32 = 213;
    let library = impostor().compile();
    let relocations = readelf("--relocs", &library);
    let (_, rest) = relocations.split_once("'.rela.dyn' at offset 0x").expect("a table of relocations");
    let table = usize::from_str_radix(rest.split(' ').next().unwrap(), 16).unwrap();
    let changed = altered(&library, "unknown_relocation", |bytes| {
        bytes[table + TYPE_OFFSET..][..4].copy_from_slice(&UNASSIGNED_TYPE.to_le_bytes());
    });
    refuses_runtime(&changed, &UNASSIGNED_TYPE.to_string());
}

fn missing_model() {
    refuses_model(&scratch("missing_model").join("absent.onnx"), EBB_IO, "No such file");
}

fn model_that_is_a_folder() {
    refuses_model(&scratch("folder.onnx"), EBB_IO, "file");
}

fn empty_model() {
    refuses_model(&altered(&iris(), "no_model", Vec::clear), EBB_INVALID_MODEL, "empty");
}

fn corrupt_models() {
    let cut = |bytes: &mut Vec<u8>| bytes.truncate(bytes.len() / 2);
    refuses_model(&altered(&iris(), "bad_model", cut), EBB_INVALID_MODEL, "");
    refuses_model(&altered(&model("minilm_q"), "bad_model", cut), EBB_INVALID_MODEL, "");
    refuses_model(&altered(&iris(), "bad_model", |bytes| bytes.reverse()), EBB_INVALID_MODEL, "");
}

fn model_with_an_unknown_operator() {
    let renamed = altered(&iris(), "unknown_operator", |bytes| {
        let starts: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"ZipMap")).collect();
        starts.into_iter().for_each(|at| bytes[at + 1] = b'a');
    });
    refuses_model(&renamed, EBB_INVALID_MODEL, "ZapMap");
}
