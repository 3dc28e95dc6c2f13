//! What must hold of the loader's parsers on any input. The unit tests and `plugin/fuzz` both check it.

use super::elf::{self, Dynamic, Headers, Memory, Name};
use super::ld_cache;
use super::search_path::Tokens;
use ebb_sys::arch;
use std::ffi::CStr;
use std::hint::black_box;

const PAGE: usize = 4096;

/// A library's segments, read from the file instead of mapped.
struct Stored<'a> {
    file: &'a [u8],
    headers: &'a Headers,
}

impl<'a> Memory<'a> for Stored<'a> {
    fn up_to(&self, address: usize, len: usize) -> Option<&'a [u8]> {
        let load = self.headers.loads.iter().find(|load| load.holds(address, 1))?;
        // Indexing panics unless `Headers` has kept its promise that segments lie in the file.
        let rest = self.file[load.offset..][..load.file_size].get(address - load.address..)?;
        Some(&rest[..len.min(rest.len())])
    }
}

/// Reads all that the loader would of a library, and says whether it defines `export`, or why it is refused.
///
/// # Panics
/// If what was accepted is not what the loader relies on.
pub fn read_library(file: &[u8], export: &CStr) -> Result<bool, String> {
    let head = &file[..file.len().min(elf::HEAD_SIZE)];
    let headers = Headers::parse(head, file.len() as u64, arch::MACHINE, PAGE)?;
    for pair in headers.loads.windows(2) {
        assert!(pair[0].range().end.next_multiple_of(PAGE) <= pair[1].address, "segments share a page");
    }
    for load in &headers.loads {
        assert!(load.range().end <= headers.size(PAGE));
        assert!(load.file_size == load.size || (load.file_size < load.size && load.protection.write));
    }
    let memory = Stored { file, headers: &headers };
    black_box(headers.build_id(&memory));
    let dynamic = Dynamic::parse(&memory, &headers.dynamic)?;
    black_box(dynamic.relocations.relative_addresses().count());
    for symbol in dynamic.relocations.iter().filter_map(|rela| dynamic.symbol(rela.symbol)) {
        if let Some(found) = dynamic.find(&Name::new(symbol.name), symbol.version_name()) {
            assert!(found.is_defined && found.name == symbol.name);
        }
    }
    Ok(dynamic.find(&Name::new(export), None).is_some())
}

/// Reads a system linker's cache, and gives the number of its entries.
///
/// # Panics
/// If an entry's path is not a C string in the file.
pub fn read_ld_cache(file: &[u8]) -> usize {
    let is_string = |text: &[u8]| !text.contains(&0) && file.as_ptr_range().contains(&text.as_ptr());
    ld_cache::entries(file, b"").inspect(|entry| assert!(is_string(entry.path))).count()
}

/// Reads a list of folders, such as an RPATH.
///
/// # Panics
/// If an entry is lost although every token has a value.
pub fn read_search_path(list: &[u8]) {
    let tokens = Tokens { origin: Some("/origin".as_ref()), lib: Some("lib".as_ref()) };
    let entries = if list.is_empty() { 0 } else { list.split(|&byte| byte == b':').count() };
    assert_eq!(tokens.folders(list, b":").len(), entries);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::search::system_libraries;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;
    use std::process::Command;
    use std::sync::LazyLock;

    /// It has symbol versions and a GNU hash table.
    static LIBGCC: LazyLock<Vec<u8>> =
        LazyLock::new(|| std::fs::read(&system_libraries(b"libgcc_s.so.1\0")[0]).unwrap());

    /// It has a classic hash table, `DT_RELR` and thread-locals.
    static SMALL: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        let library = folder.path().join("libsmall.so");
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wl,--hash-style=sysv,--build-id,-z,pack-relative-relocs"]);
        cc.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/small.c"), "-o"]).arg(&library);
        assert!(cc.status().unwrap().success());
        std::fs::read(library).unwrap()
    });

    #[test]
    fn finds_what_a_library_exports_and_nothing_else() {
        assert_eq!(read_library(&LIBGCC, c"_Unwind_Resume"), Ok(true));
        assert_eq!(read_library(&LIBGCC, c"entry"), Ok(false));
        assert_eq!(read_library(&SMALL, c"entry"), Ok(true));
        assert_eq!(read_library(&SMALL, c"puts"), Ok(false), "an import is no definition");
        assert!(read_ld_cache(&std::fs::read(ebb_sys::linker::CACHE_FILE.unwrap()).unwrap()) > 0);
        read_search_path(b"$ORIGIN/../${LIB}::$");
    }

    #[test]
    fn names_what_is_wrong_with_a_file() {
        let with_byte = |offset: usize, value: u8| {
            let mut file = SMALL.clone();
            file[offset] = value;
            file
        };
        let refusal = |file: &[u8]| read_library(file, c"entry").unwrap_err();
        assert!(refusal(b"#!/bin/sh").contains("not an ELF"));
        assert!(refusal(&SMALL[..40]).contains("only 40 bytes"));
        assert!(refusal(&SMALL[..5000]).contains("truncated: a segment ends"));
        assert!(
            refusal(&with_byte(std::mem::offset_of!(elf::FileHeader, e_machine), 40)).contains("32-bit ARM")
        );
        assert!(
            refusal(&with_byte(std::mem::offset_of!(elf::FileHeader, e_type), 2)).contains("not a shared")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        /// The headers and the dynamic tables are in the first 2 KiB.
        #[test]
        fn a_damaged_library_is_refused_or_keeps_the_invariants(
            changes in prop::collection::vec((0..2048usize, any::<u8>()), 1..6),
            cut in prop::option::weighted(0.1, any::<Index>()),
        ) {
            let mut file = SMALL.clone();
            for (offset, value) in changes {
                file[offset] = value;
            }
            file.truncate(cut.map_or(file.len(), |cut| cut.index(file.len())));
            if let Err(message) = read_library(&file, c"entry") {
                prop_assert!(message.starts_with("it") || message.starts_with("the library"), "{message}");
            }
        }
    }
}
