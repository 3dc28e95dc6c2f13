//! Compares the plugin's description of the frozen types with this crate's.

use abi_stable::abi_stability::abi_checking::{CheckingGlobals, check_layout_compatibility_with_globals};
use abi_stable::type_layout::{TLData, TypeLayout};
use ebb_ffi::layout::ABI_1;
use std::iter;

/// Says how `theirs` differs from ours, if that matters.
pub fn check(theirs: &'static TypeLayout) -> Result<(), String> {
    // abi_stable's check seeds a `HashMap`, and from glibc 2.41 the first `getrandom` of a process leaves 8 KiB
    // mapped. So it is asked only about a description that is not plainly the same.
    if is_same(ABI_1, theirs, None) {
        return Ok(());
    }
    check_layout_compatibility_with_globals(ABI_1, theirs, &CheckingGlobals::new()).map_err(|e| e.to_string())
}

/// Two types that are being compared, inside the comparison of `outer`.
struct Pair<'a> {
    types: [*const TypeLayout; 2],
    outer: Option<&'a Pair<'a>>,
}

/// It allocates nothing, since blocks of many sizes would stay in libc's cache.
fn is_same(ours: &TypeLayout, theirs: &TypeLayout, outer: Option<&Pair>) -> bool {
    let pair = Pair { types: [ours, theirs], outer };
    // A type may point to itself.
    if iter::successors(outer, |pair| pair.outer).any(|outer| outer.types == pair.types) {
        return true;
    }
    let outline = |of: &TypeLayout| (of.name(), of.size(), of.alignment(), of.repr_attr());
    let is_same_kind = match (ours.data(), theirs.data()) {
        (TLData::Primitive(ours), TLData::Primitive(theirs)) => ours == theirs,
        (TLData::Struct { .. }, TLData::Struct { .. }) | (TLData::Opaque, TLData::Opaque) => true,
        _ => false,
    };
    // What a pointer points to, and an array's element, are among its fields.
    let fields = |of: &TypeLayout| of.get_fields().into_iter().chain([of.phantom_fields()]).flatten();
    outline(ours) == outline(theirs)
        && is_same_kind
        && fields(ours).count() == fields(theirs).count()
        && iter::zip(fields(ours), fields(theirs)).all(|(ours, theirs)| {
            ours.name() == theirs.name()
                && !ours.is_function()
                && is_same(ours.layout(), theirs.layout(), Some(&pair))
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
        assert!(is_same(ABI_1, ABI_1, None));
    }

    #[test]
    fn a_difference_at_any_depth_is_seen() {
        let ours = layout_of!(next: *const Node, data: *const [u32; 2]);
        let is_ours = |theirs| is_same(ours, theirs, None);
        assert!(is_ours(layout_of!(next: *const Node, data: *const [u32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, other: *const [u32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *mut [u32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *const [i32; 2])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *const [u32; 3])));
        assert!(!is_ours(layout_of!(next: *const Node, data: *const [u32; 2], more: ())));
    }
}
