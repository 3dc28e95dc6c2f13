// qsort. libc's takes its scratch space from libc's malloc, which on a worker would leave an arena. This is a
// merge sort as that is, so equal elements keep their order.

#include <string.h>

#include "capsule.h"

typedef int comparison(const void *left, const void *right, void *argument);

typedef struct sorting {
  size_t size;
  comparison *compare;
  void *argument;
  // Room for all of the elements.
  char *scratch;
} sorting;

static void sort(const sorting *how, char *elements, size_t count) {
  if (count < 2) return;
  size_t size = how->size, half = count / 2;
  char *right = elements + half * size, *right_end = elements + count * size;
  sort(how, elements, half);
  sort(how, right, count - half);

  // C promises the comparison pointers into the array, so it is the result that goes to the scratch space.
  char *left = elements, *left_end = right, *out = how->scratch;
  for (; left < left_end && right < right_end; out += size) {
    char **least = how->compare(left, right, how->argument) <= 0 ? &left : &right;
    memcpy(out, *least, size);
    *least += size;
  }
  memcpy(out, left, left_end - left);
  // What is left of the right half is in its place already.
  memcpy(elements, how->scratch, right - elements);
}

static void swap(char *one, char *other, size_t size) {
  for (size_t i = 0; i < size; i++) {
    char byte = one[i];
    one[i] = other[i];
    other[i] = byte;
  }
}

// Shell's sort, for when there is no scratch space. It does not keep the order of equal elements.
static void sort_in_place(const sorting *how, char *elements, size_t count) {
  for (size_t gap = count; gap > 1;) {
    gap = gap / 3 + 1;
    size_t step = gap * how->size;
    for (char *next = elements + step; next < elements + count * how->size; next += how->size) {
      for (char *at = next; at >= elements + step && how->compare(at - step, at, how->argument) > 0;
           at -= step)
        swap(at - step, at, how->size);
    }
  }
}

void ebb_crt_qsort_r(void *elements, size_t count, size_t size, comparison *compare, void *argument) {
  sorting how = {size, compare, argument, ebb_crt_malloc(count * size)};
  if (how.scratch)
    sort(&how, elements, count);
  else
    sort_in_place(&how, elements, count);
  ebb_crt_free(how.scratch);
}

typedef int plain_comparison(const void *left, const void *right);

static int compare_plainly(const void *left, const void *right, void *compare) {
  return (*(plain_comparison **)compare)(left, right);
}

void ebb_crt_qsort(void *elements, size_t count, size_t size, plain_comparison *compare) {
  ebb_crt_qsort_r(elements, count, size, compare_plainly, &compare);
}
