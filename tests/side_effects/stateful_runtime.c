// A library that checks that it is in the C locale, and uses the functions that keep state in libc.

#include <langinfo.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../linking/self_check.h"

static const char *check_locale(void) {
  char text[16];
  REQUIRE(atof("1.25") == 1.25 && snprintf(text, sizeof text, "%g", 0.5) == 3 && strcmp(text, "0.5") == 0);
  REQUIRE(strcmp(setlocale(LC_NUMERIC, NULL), "C") == 0 && strcmp(setlocale(LC_ALL, NULL), "C") == 0);
  REQUIRE(strcmp(localeconv()->decimal_point, ".") == 0 && strcmp(nl_langinfo(RADIXCHAR), ".") == 0);
  REQUIRE(setlocale(LC_ALL, "C") && !setlocale(LC_NUMERIC, "comma"));
  REQUIRE(uselocale(LC_GLOBAL_LOCALE) && atof("1.25") == 1.25);
  REQUIRE(strtod_l("1.25", NULL, duplocale(LC_GLOBAL_LOCALE)) == 1.25);
  return NULL;
}

// The numbers are those that glibc gives.
static const char *check_hidden_state(void) {
  REQUIRE(rand() == 1804289383 && random() == 846930886);
  srand(42);
  REQUIRE(rand() == 71876166);
  srand48(42);
  REQUIRE(lrand48() == 1598855263);
  char words[] = "one two";
  REQUIRE(strcmp(strtok(words, " "), "one") == 0 && strcmp(strtok(NULL, " "), "two") == 0);
  REQUIRE(strcmp(asctime(gmtime(&(time_t){0})), "Thu Jan  1 00:00:00 1970\n") == 0);
  return NULL;
}

static const char *check(void) {
  TRY(check_locale());
  TRY(on_a_worker(check_locale));
  return check_hidden_state();
}
