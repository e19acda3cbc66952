/* glibc's malloc and free would take a quarter of the time. Small blocks come from free lists here instead, for the
 * libraries too; there is only one thread. The build with sanitizers keeps their allocator, which finds the faults
 * that this one would hide. */
#include <stddef.h>

#ifndef __SANITIZE_ADDRESS__
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    GRAIN = 16,
    SMALL_LIMIT = 1024,
    PAGE = 16 * 1024, /* all its blocks have one size */
    PAGES = 4096,
};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's names for its own allocator
void *__libc_malloc(size_t size);
void *__libc_realloc(void *memory, size_t size);
void __libc_free(void *memory);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

struct block {
    struct block *next;
};

static _Alignas(GRAIN) char pages[PAGES][PAGE];
static uint16_t block_sizes[PAGES];
static size_t pages_used;
static struct block *unused[SMALL_LIMIT / GRAIN + 1];

/* 0 for a block of glibc's. */
static size_t size_of(const void *memory)
{
    const uintptr_t offset = (uintptr_t)memory - (uintptr_t)pages;
    return offset < sizeof pages ? block_sizes[offset / PAGE] : 0;
}

static void put_back(void *memory, size_t size)
{
    struct block *block = memory;
    block->next = unused[size / GRAIN];
    unused[size / GRAIN] = block;
}

__attribute__((noinline)) static void add_page(size_t size)
{
    const size_t page = pages_used++;
    if (page >= PAGES)
        abort(); /* only a leak takes that much */
    block_sizes[page] = (uint16_t)size;
    for (size_t offset = 0; offset + size <= PAGE; offset += size)
        put_back(&pages[page][offset], size);
}

static void *take(size_t size)
{
    if (size > SMALL_LIMIT)
        return __libc_malloc(size);
    const size_t grains = size ? (size + GRAIN - 1) / GRAIN : 1;
    if (!unused[grains])
        add_page(grains * GRAIN);
    struct block *block = unused[grains];
    unused[grains] = block->next;
    return block;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    void *memory = __builtin_mul_overflow(count, size, &size) ? NULL : take(size);
    return memory ? memset(memory, 0, size) : NULL;
}

void free(void *memory)
{
    if (size_of(memory))
        put_back(memory, size_of(memory));
    else if (memory)
        __libc_free(memory);
}

void *realloc(void *memory, size_t size)
{
    const size_t had = size_of(memory);
    if (!had)
        return memory ? __libc_realloc(memory, size) : take(size);
    if (size <= had)
        return memory;
    void *larger = memcpy(take(size), memory, had);
    put_back(memory, had);
    return larger;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#endif
