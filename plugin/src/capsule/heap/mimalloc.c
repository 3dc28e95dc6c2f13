// mimalloc, configured as a guest. None of these settings has a Cargo feature.

#define MI_DEBUG 0
#define NDEBUG 1
#define MI_NO_CXX_NEW_HANDLER 1
#define MI_STATS 0
#define MI_PROFILE 0

// Read no environment, hook no fork, and leave the huge-page setting alone (0 would switch it off for the
// host).
#define MI_NO_GETENV 1
#define MI_NO_PTHREAD_ATFORK 1
#define MI_NO_THP 1
#define MI_DEFAULT_ALLOW_THP 1

// No constructor or destructor: allocator.rs starts it where failure can be reported, and unmaps it.
#define MI_PRIM_HAS_PROCESS_ATTACH 1

// Reserve little. Without the page map in `free`, each arena would need an alignment of 256 MiB.
#define MI_DEFAULT_ARENA_RESERVE (32L * 1024L)
#define MI_FREE_USE_PAGEMAP 1

// A "thread" is a context (context.rs), so its heaps can be lent from one host thread to the next.
void **ebb_context(void) __attribute__((const));
#define MI_PRIM_THREAD_POINTER() ebb_context()
#define MI_TLS_MODEL_FIXED 1
#define MI_TLS_MODEL_FIXED_DEFAULT 0
#define MI_TLS_MODEL_FIXED_CACHED 1

// Every mapping goes through the ledger in allocator.rs.
#define mmap ebb_allocator_mmap
#define munmap ebb_allocator_munmap

#include "static.c"

void ebb_allocator_start(void) {
  // Both would change mappings behind the ledger's back.
  mi_option_set(mi_option_remap_threshold, 0);
  mi_option_set(mi_option_os_extend, 0);
  mi_option_set(mi_option_use_numa_nodes, 1);
  _mi_auto_process_init();
}

// The rest is the private code's `malloc` and `free` in the common case: a small block of the visited
// account, on a page of the context's own. The public functions would look both up several times over.

// `Shortcut` in shortcut.rs, which starts a context.
typedef struct ebb_shortcut {
  void *slots[2];
  mi_heap_t *heap;
  mi_theap_t *theap;
  ptrdiff_t unsettled;
  ptrdiff_t batch;
  bool doomed;
} ebb_shortcut;

void *ebb_malloc_slowly(size_t size);
void ebb_free_slowly(void *address);

void *ebb_allocator_take(size_t size, ebb_shortcut *shortcut) {
  if (size > MI_SMALL_SIZE_MAX || shortcut->theap == NULL) return ebb_malloc_slowly(size);
  // A size of at least 16 gives the alignment that `malloc` promises.
  mi_page_t *page = mi_theap_get_free_small_page(shortcut->theap, size < 16 ? 16 : size, false);
  if (page->free == NULL || shortcut->unsettled > shortcut->batch) return ebb_malloc_slowly(size);
  shortcut->unsettled += mi_page_block_size(page);
  return _mi_page_malloc_zero(shortcut->theap, page, size, false);
}

void ebb_allocator_give(void *address, ebb_shortcut *shortcut) {
  mi_page_t *page = mi_checked_ptr_page(address);
  if (shortcut->doomed && page != NULL) return;
  if (page == NULL || mi_page_xthread_id(page) != (mi_thread_id_t)shortcut ||
      mi_page_heap(page) != shortcut->heap || shortcut->unsettled < -shortcut->batch) {
    ebb_free_slowly(address);
    return;
  }
  shortcut->unsettled -= mi_page_block_size(page);
  mi_free_block_local(page, mi_block_from_ptr(page, address), false, false, false);
}
