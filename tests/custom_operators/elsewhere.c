// A library that an operator library needs.

int from_elsewhere(void) { return 100; }
