package ebb;

/** What a run takes as an input. */
public sealed interface Input permits Tensor, Value {}
