//! The depth of the decision trees in one operator. Lists that do not fit together are left for the runtime to
//! refuse: an id that leads nowhere counts as a leaf.

use super::Quirks;
use crate::error::{Error, Result};

/// More than a plain load survives on a stack of 8 MiB.
const DEEPEST: u32 = 20_000;
/// How many nodes may come of branches that are shared, where the runtime copies them for each parent.
const MOST_COPIES: u64 = 10_000_000;
/// Every runtime turns a set of up to this many members into a branch for each.
const SMALL_SET: u32 = 31;
const MODE_IS_MEMBER: i32 = 6;

#[derive(Clone, Copy)]
pub enum Kind {
    /// `TreeEnsembleClassifier` and `TreeEnsembleRegressor`, whose nodes have ids.
    ById,
    /// `TreeEnsemble`, whose nodes are known by their position.
    ByIndex,
}

/// A node that is no leaf. Leaves that have an index are branches with no children and no levels.
#[derive(Default)]
struct Branch {
    children: [Option<u32>; 2],
    /// How many the runtime makes of it.
    levels: u32,
}

struct Forest {
    branches: Vec<Branch>,
    roots: Vec<u32>,
}

/// Of the tree below a branch.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: u32,
    nodes: u32,
}

impl Kind {
    pub fn of(domain: &[u8], operator: &[u8]) -> Option<Self> {
        match (domain, operator) {
            (b"ai.onnx.ml", b"TreeEnsembleClassifier" | b"TreeEnsembleRegressor") => Some(Self::ById),
            (b"ai.onnx.ml", b"TreeEnsemble") => Some(Self::ByIndex),
            _ => None,
        }
    }

    /// The attributes that shape its trees.
    pub fn lists(self) -> &'static [&'static str] {
        match self {
            Self::ById => {
                &["nodes_treeids", "nodes_nodeids", "nodes_modes", "nodes_truenodeids", "nodes_falsenodeids"]
            }
            Self::ByIndex => &[
                "tree_roots",
                "nodes_modes",
                "membership_values",
                "nodes_truenodeids",
                "nodes_trueleafs",
                "nodes_falsenodeids",
                "nodes_falseleafs",
            ],
        }
    }

    /// The most branches on any path. `lists` has the content of each of [`Self::lists`].
    pub fn depth(self, lists: &[Vec<i32>], quirks: Quirks) -> Result<usize> {
        let forest = match self {
            Self::ById => Forest::by_id(lists),
            Self::ByIndex => Forest::by_index(lists, quirks),
        };
        let trees = forest.extents()?;
        let nodes: u64 = trees.iter().map(|tree| u64::from(tree.nodes)).sum();
        if matches!(self, Self::ByIndex) && nodes > forest.branches.len() as u64 + MOST_COPIES {
            return Err(Error::invalid_model(format!(
                "the shared branches of its trees expand to more than the limit of {MOST_COPIES} nodes"
            )));
        }
        Ok(trees.iter().map(|tree| tree.depth as usize).max().unwrap_or(0))
    }
}

impl Forest {
    fn by_id(lists: &[Vec<i32>]) -> Self {
        let [trees, ids, is_leaf, if_true, if_false] = lists else {
            unreachable!("the lists of `Kind::ById`")
        };
        let mut by_id: Vec<_> = trees.iter().copied().zip(ids.iter().copied()).zip(0u32..).collect();
        by_id.sort_unstable();
        let id_at = |index: usize| Some((*trees.get(index)?, *ids.get(index)?));
        let branch = |(index, &tree): (usize, &i32)| {
            if is_leaf.get(index) == Some(&1) {
                return Branch::default();
            }
            let child = |children: &Vec<i32>| {
                let wanted = (tree, *children.get(index)?);
                // Ids mostly count up along the lists.
                let guess = index.wrapping_add_signed(wanted.1 as isize - *ids.get(index)? as isize);
                if id_at(guess) == Some(wanted) {
                    return Some(guess as u32);
                }
                by_id.binary_search_by_key(&wanted, |&(id, _)| id).ok().map(|found| by_id[found].1)
            };
            Branch { children: [if_true, if_false].map(child), levels: 1 }
        };
        let starts_a_tree = |&index: &usize| index == 0 || trees[index] != trees[index - 1];
        Self {
            branches: trees.iter().enumerate().map(branch).collect(),
            roots: (0..trees.len()).filter(starts_a_tree).map(|index| index as u32).collect(),
        }
    }

    fn by_index(lists: &[Vec<i32>], quirks: Quirks) -> Self {
        let [roots, modes, ends_a_set, if_true, true_is_leaf, if_false, false_is_leaf] = lists else {
            unreachable!("the lists of `Kind::ByIndex`")
        };
        let count = if_true.len().max(if_false.len());
        let position = |&id: &i32| u32::try_from(id).ok().filter(|&id| (id as usize) < count);
        let mut set_sizes = ends_a_set.split(|&ends| ends == 1).map(|set| set.len() as u32);
        let largest_unrolled = if quirks.unrolls_large_sets { u32::MAX } else { SMALL_SET };
        let branch = |index: usize| {
            let child = |(ids, is_leaf): (&Vec<i32>, &Vec<i32>)| {
                ids.get(index).filter(|_| is_leaf.get(index).is_none_or(|&flag| flag == 0)).and_then(position)
            };
            let members = if modes.get(index) == Some(&MODE_IS_MEMBER) { set_sizes.next() } else { None };
            Branch {
                children: [(if_true, true_is_leaf), (if_false, false_is_leaf)].map(child),
                levels: members.filter(|size| (1..=largest_unrolled).contains(size)).unwrap_or(1),
            }
        };
        Self {
            branches: (0..count).map(branch).collect(),
            roots: roots.iter().filter_map(position).collect(),
        }
    }

    /// The extent of each tree. Every branch is visited once, and without recursion.
    fn extents(&self) -> Result<Vec<Extent>> {
        let mut extents = vec![None::<Extent>; self.branches.len()];
        let mut is_entered = vec![false; self.branches.len()];
        let mut path = Vec::new();
        for &root in &self.roots {
            path.push(root as usize);
            while let Some(&index) = path.last() {
                is_entered[index] = true;
                let branch = &self.branches[index];
                let children = branch.children.into_iter().flatten().map(|child| child as usize);
                if let Some(child) = children.clone().find(|&child| extents[child].is_none()) {
                    if is_entered[child] {
                        return Err(Error::invalid_model(
                            "one of its trees has a branch that leads back to itself",
                        ));
                    }
                    path.push(child);
                    continue;
                }
                let below = children.filter_map(|child| extents[child]);
                let depth =
                    below.clone().map(|child| child.depth).max().unwrap_or(0).saturating_add(branch.levels);
                if depth > DEEPEST {
                    let message = format!("one of its trees is deeper than the limit of {DEEPEST} branches");
                    return Err(Error::invalid_model(message));
                }
                let nodes = below.map(|child| child.nodes).fold(1, u32::saturating_add);
                extents[index] = Some(Extent { depth, nodes });
                path.pop();
            }
        }
        Ok(self.roots.iter().filter_map(|&root| extents[root as usize]).collect())
    }
}

/// The elements of a tensor's raw data, reduced as [`ReadList`](super::outline::ReadList) says.
pub fn raw_list(element_type: u64, bytes: &[u8]) -> Vec<i32> {
    use crate::onnx::data_type::{DOUBLE, FLOAT};
    match element_type {
        FLOAT => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).is_nan().into()).collect(),
        DOUBLE => {
            bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes).is_nan().into()).collect()
        }
        _ => bytes.iter().map(|&byte| byte.into()).collect(),
    }
}
