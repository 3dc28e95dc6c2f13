// Prints what Bionic's functions give, or their replacements: as a program, and as an operator library that
// has no operator.

#include <libgen.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

void *RegisterCustomOps(void) {
  const char *paths[] = {NULL,   "",    "/",      "//",       "a",   "a/", "/a",
                         "/a//", "a/b", "a//b//", "/a/b/c.d", "//a", ".",  "../"};
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
    printf("%s %s\n", dirname(paths[i]), basename(paths[i]));

  const char *locales[] = {"C", "C.UTF-8", "POSIX", "de_DE"};
  for (size_t i = 0; i < sizeof locales / sizeof *locales; i++) {
    locale_t locale = newlocale(LC_ALL_MASK, locales[i], NULL), before = uselocale(locale);
    printf("%s %d %zu\n", locales[i], locale != NULL, MB_CUR_MAX);
    uselocale(before);
    if (locale) freelocale(locale);
  }

  srand48(7);
  long first = lrand48(), second = mrand48();
  printf("%ld %ld %.9f\n", first, second, drand48());
  return NULL;
}

int main(void) { RegisterCustomOps(); }
