// A small library with an import, a thread-local and relative relocations. It is parsed, and never run.

int puts(const char *text);

_Thread_local int counter = 1;
static int table[9];
int *pointers[] = {table, table + 1, table + 8};

int entry(void) { return puts("") + counter; }
