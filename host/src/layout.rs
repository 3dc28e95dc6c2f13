//! Compares the plugin's description of the frozen types with this crate's.

use abi_stable::abi_stability::abi_checking::{CheckingGlobals, check_layout_compatibility_with_globals};
use abi_stable::type_layout::{TLData, TypeLayout};
use ebb_ffi::layout::ABI_1;
use std::iter;

/// Says how `theirs` differs from ours, if that matters.
pub fn check(theirs: &'static TypeLayout) -> Result<(), String> {
    // abi_stable's check seeds a `HashMap`, and from glibc 2.41 the first `getrandom` of a process leaves 8 KiB
    // mapped. So it is asked only about a description that is not plainly the same.
    if is_same(ABI_1, theirs, &mut Vec::new()) {
        return Ok(());
    }
    check_layout_compatibility_with_globals(ABI_1, theirs, &CheckingGlobals::new()).map_err(|e| e.to_string())
}

/// `seen` has the pairs that are being compared or have been, since a type may point to itself.
fn is_same(ours: &TypeLayout, theirs: &TypeLayout, seen: &mut Vec<[*const TypeLayout; 2]>) -> bool {
    if seen.contains(&[ours, theirs]) {
        return true;
    }
    seen.push([ours, theirs]);
    let outline = |of: &TypeLayout| (of.name(), of.size(), of.alignment(), of.repr_attr());
    let is_same_kind = match (ours.data(), theirs.data()) {
        (TLData::Primitive(ours), TLData::Primitive(theirs)) => ours == theirs,
        (TLData::Struct { .. }, TLData::Struct { .. }) | (TLData::Opaque, TLData::Opaque) => true,
        _ => false,
    };
    // What a pointer points to, and an array's element, are among its fields.
    let fields = |of: &TypeLayout| -> Vec<_> {
        of.get_fields().into_iter().chain([of.phantom_fields()]).flatten().collect()
    };
    let [our_fields, their_fields] = [ours, theirs].map(fields);
    outline(ours) == outline(theirs)
        && is_same_kind
        && our_fields.len() == their_fields.len()
        && iter::zip(our_fields, their_fields).all(|(ours, theirs)| {
            ours.name() == theirs.name()
                && !ours.is_function()
                && is_same(ours.layout(), theirs.layout(), seen)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! layout_of {
        ($($field:ident: $type:ty),*) => {{
            #[repr(C)]
            #[derive(abi_stable::StableAbi)]
            struct Node {
                $($field: $type,)*
            }
            <Node as abi_stable::StableAbi>::LAYOUT
        }};
    }

    #[test]
    fn the_frozen_types_need_no_second_check() {
        assert!(is_same(ABI_1, ABI_1, &mut Vec::new()));
    }

    #[test]
    fn a_difference_at_any_depth_is_seen() {
        let ours = layout_of!(next: *const Node, data: *const [u32; 2]);
        let is_ours = |theirs| is_same(ours, theirs, &mut Vec::new());
        assert!(is_ours(layout_of!(next: *const Node, data: *const [u32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, other: *const [u32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *mut [u32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *const [i32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *const [u32; 3])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *const [u32; 2], more: ())));
    }
}
