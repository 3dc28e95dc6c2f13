//! Which of a model's inputs a file has values for, by the names of its arrays, keys or columns.

/// The most names that a message lists.
const MAX_UNUSED: usize = 12;

/// A file's names, set against a model's inputs.
#[derive(Debug, Default)]
pub struct Names {
    /// The name of each input that has a value, and the file's name for that value.
    pub taken: Vec<(String, String)>,
    /// The first of the names that no input took.
    pub unused: Vec<String>,
}

impl Names {
    /// `own` are all the file's names.
    pub fn new(taken: Vec<(String, String)>, own: impl Iterator<Item: AsRef<str>>) -> Self {
        let unused = own.filter(|name| !taken.iter().any(|(_, taken)| taken == name.as_ref()));
        let unused = unused.take(MAX_UNUSED).map(|name| format!("{:.60}", name.as_ref())).collect();
        Self { taken, unused }
    }

    /// Gives each input the value that has exactly its name.
    pub fn exact(inputs: &[&str], own: &[String]) -> Self {
        let found = inputs.iter().filter(|input| own.iter().any(|name| name == *input));
        let taken = found.map(|&input| (input.into(), input.into())).collect();
        Self::new(taken, own.iter().filter(|name| !name.is_empty()))
    }
}
