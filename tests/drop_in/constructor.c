// A library whose constructor calls its host, or with -DABORTS one that must never be loaded.

#include <stdlib.h>

void in_constructor(void);

__attribute__((constructor)) static void loaded(void) {
#ifdef ABORTS
  abort();
#else
  in_constructor();
#endif
}
