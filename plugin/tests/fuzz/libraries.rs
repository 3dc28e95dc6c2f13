//! The ELF reader and the linker cache's.

use crate::elf::{self, Dynamic, Headers, Memory, Name};
use crate::{cache, fuzz};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

const PAGE: usize = 4096;

/// A library's segments, read from the file instead of mapped.
struct Stored<'a>(&'a [u8], &'a Headers);

impl<'a> Memory<'a> for Stored<'a> {
    fn up_to(&self, address: usize, len: usize) -> Option<&'a [u8]> {
        let load = self.1.loads.iter().find(|load| load.holds(address, 1))?;
        // Indexing panics unless `Headers` has kept its promise that segments lie in the file.
        let rest = self.0[load.offset..load.offset + load.file_size].get(address - load.address..)?;
        Some(&rest[..len.min(rest.len())])
    }
}

fn headers(file: &[u8], machine: u16) -> elf::Result<Headers> {
    Headers::parse(&file[..file.len().min(elf::HEAD)], file.len() as u64, machine, PAGE)
}

/// Reads all that the linker would, and says whether the library defines `export`.
fn defines(file: &[u8], machine: u16, export: &std::ffi::CStr) -> bool {
    let Ok(headers) = headers(file, machine) else { return false };
    for pair in headers.loads.windows(2) {
        assert!(pair[0].range().end.next_multiple_of(PAGE) <= pair[1].address, "segments share a page");
    }
    assert!(headers.loads.iter().all(|load| load.range().end <= headers.size(PAGE)));
    let memory = Stored(file, &headers);
    std::hint::black_box(elf::build_id(&memory, &headers));
    let Ok(dynamic) = Dynamic::parse(&memory, &headers.dynamic) else { return false };
    std::hint::black_box(dynamic.packed_relocations().count());
    for (_, _, index, _) in dynamic.relocations.into_iter().flatten().map(elf::unpack) {
        let Some(symbol) = dynamic.symbol(index) else { continue };
        if let Some(found) = dynamic.find(&Name::new(symbol.name), symbol.version.map(|version| version.name))
        {
            assert!(found.defined && found.name == symbol.name);
        }
    }
    dynamic.find(&Name::new(export), None).is_some()
}

fn fuzz_library(file: &[u8], export: &std::ffi::CStr) {
    let machine = u16::from_le_bytes([file[18], file[19]]);
    let headers = headers(file, machine).unwrap();
    let stored = |segment: &elf::Segment| segment.offset..segment.offset + segment.file_size;
    let hot = [0..64 + 56 * headers.raw.len(), stored(&headers.loads[0]), stored(&headers.dynamic)];
    fuzz(file, &hot, |mutant| defines(mutant, machine, export));
}

#[test]
fn library_with_symbol_versions() {
    let cache = std::fs::read("/etc/ld.so.cache").unwrap();
    let (_, path) = cache::entries(&cache).find(|(name, _)| name == b"libgcc_s.so.1").unwrap();
    fuzz_library(&std::fs::read(OsStr::from_bytes(path)).unwrap(), c"_Unwind_Resume");
}

#[test]
fn library_with_a_classic_hash_and_packed_relocations() {
    let [source, library] =
        ["classic.c", "libclassic.so"].map(|name| format!("{}/{name}", env!("CARGO_TARGET_TMPDIR")));
    let code = "int puts(const char *); __thread int n = 1; static int a[9]; int *p[] = {a, a + 1, a + 8};
                int entry(void) { return puts(\"\") + n; }";
    std::fs::write(&source, code).unwrap();
    let flags = ["-shared", "-fPIC", "-Wl,--hash-style=sysv,--build-id,-z,pack-relative-relocs"];
    assert!(Command::new("cc").args(flags).args([&source, "-o", &library]).status().unwrap().success());
    fuzz_library(&std::fs::read(library).unwrap(), c"entry");
}

#[test]
fn linker_cache() {
    let file = std::fs::read("/etc/ld.so.cache").unwrap();
    let has_libc =
        |file: &[u8]| cache::entries(file).any(|(name, path)| name == b"libc.so.6" && path.ends_with(name));
    fuzz(&file, &[0..48, 0..file.len()], has_libc);
}
