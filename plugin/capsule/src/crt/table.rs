//! A way to write down which function stands in for which name.

/// Defines `replacement`, from a name to the address of its stand-in.
macro_rules! replacements {
    ($($names:pat => $function:path,)*) => {
        /// The address of the function that stands in for `name`.
        pub fn replacement(name: &str) -> Option<*const ()> {
            match name {
                $($names => Some($function as *const ()),)*
                _ => None,
            }
        }
    };
}
pub(super) use replacements;
