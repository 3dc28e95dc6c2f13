// A library with one thread-local, whose relocation depends on -ftls-model.

_Thread_local int counter;

int next(void) { return ++counter; }
