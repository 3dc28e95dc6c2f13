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

// The two below are the private code's `malloc` and `free` in the common case. The public functions would
// look the context and the page up several times over.

typedef struct ebb_block {
  void *address;
  size_t size;
} ebb_block;

static __attribute__((noinline)) ebb_block take_slowly(mi_theap_t *theap, size_t size) {
  void *address = mi_theap_malloc(theap, size);
  return (ebb_block){address, mi_usable_size(address)};
}

ebb_block ebb_allocator_take(mi_theap_t *theap, size_t size) {
  if (size > MI_SMALL_SIZE_MAX) return take_slowly(theap, size);
  mi_page_t *page = mi_theap_get_free_small_page(theap, size, false);
  if (page->free == NULL) return take_slowly(theap, size);
  return (ebb_block){_mi_page_malloc_zero(theap, page, size, false), mi_page_block_size(page)};
}

// Frees a block of `heap` and gives its size. For any other address it does nothing and gives 0.
size_t ebb_allocator_give(void **context, mi_heap_t *heap, void *address) {
  mi_page_t *page = mi_checked_ptr_page(address);
  if (page == NULL || mi_page_heap(page) != heap) return 0;
  size_t size = mi_page_block_size(page);
  if (mi_page_xthread_id(page) == (mi_thread_id_t)context) {
    mi_free_block_local(page, mi_block_from_ptr(page, address), false, false, false);
  } else {
    mi_ufree(address, &size);
  }
  return size;
}
