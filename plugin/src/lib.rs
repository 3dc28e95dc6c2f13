//! The Ebb plugin.
