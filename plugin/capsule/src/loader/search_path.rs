//! Reads lists of folders, such as an RPATH or `LD_LIBRARY_PATH`, by the rules of ld.so(8).
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// What the tokens in a path stand for. A path that has a token with no value is dropped.
pub struct Tokens<'a> {
    /// `$ORIGIN`: the folder of the program or library that the path belongs to.
    pub origin: Option<&'a Path>,
    /// `$LIB`: what this system calls its folders of libraries, such as `lib64`.
    pub lib: Option<&'a Path>,
}

impl Tokens<'_> {
    /// The folders of a list. An empty entry is the working folder, but an empty list has no entry.
    pub fn folders(&self, list: &[u8], separators: &[u8]) -> Vec<PathBuf> {
        let entries = list.split(|byte| separators.contains(byte)).filter(|_| !list.is_empty());
        entries.filter_map(|entry| self.expand(if entry.is_empty() { b"." } else { entry })).collect()
    }

    pub fn expand(&self, path: &[u8]) -> Option<PathBuf> {
        let platform = Some(Path::new(std::env::consts::ARCH));
        let values = [("ORIGIN", self.origin), ("LIB", self.lib), ("PLATFORM", platform)];
        let mut pieces = path.split(|&byte| byte == b'$');
        let mut expanded = pieces.next()?.to_vec();
        for piece in pieces {
            let token = values.iter().find_map(|&(name, value)| Some((value, after_token(piece, name)?)));
            let (value, rest) = token.unwrap_or((Some(Path::new("$")), piece));
            expanded.extend(value?.as_os_str().as_bytes());
            expanded.extend(rest);
        }
        Some(OsString::from_vec(expanded).into())
    }
}

/// What follows `name` or `{name}` at the start of `text`. A longer name is another token.
fn after_token<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    if let Some(braced) = text.strip_prefix(b"{") {
        return braced.strip_prefix(name.as_bytes())?.strip_prefix(b"}");
    }
    let rest = text.strip_prefix(name.as_bytes())?;
    let goes_on = rest.first().is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (!goes_on).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_whole_words_anywhere_in_an_entry() {
        let tokens = Tokens { origin: Some("/app".as_ref()), lib: Some("lib64".as_ref()) };
        let list = b"$ORIGIN/../${LIB}x;/opt/$LIB::$ORIGINAL/$LIB_/${LIB/$$";
        let expected = ["/app/../lib64x", "/opt/lib64", ".", "$ORIGINAL/$LIB_/${LIB/$$"];
        assert_eq!(tokens.folders(list, b":;"), expected.map(PathBuf::from));
        assert_eq!(tokens.folders(b"a;b", b":"), [PathBuf::from("a;b")]);
        assert!(tokens.folders(b"", b":").is_empty());
    }

    #[test]
    fn an_entry_is_dropped_if_its_token_has_no_value() {
        let tokens = Tokens { origin: None, lib: None };
        assert_eq!(tokens.folders(b"$ORIGIN/a:/b:/$LIB", b":"), [PathBuf::from("/b")]);
    }
}
