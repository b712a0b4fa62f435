/* The records that `lograil --format ebpf` reads. Experimental.
 *
 * Each is the fields before `payload`, in little-endian order, and then `captured` bytes, with no padding.
 * In a probe that includes vmlinux.h, define LOGRAIL_CAPTURE_HAS_TYPES first. */
#ifndef LOGRAIL_CAPTURE_H
#define LOGRAIL_CAPTURE_H

#ifndef LOGRAIL_CAPTURE_HAS_TYPES
#include <stdint.h>
#endif

#define LOGRAIL_CAPTURE_MAGIC 0x4357524Cu /* "LRWC" */
#define LOGRAIL_CAPTURE_VERSION 1u
#define LOGRAIL_CAPTURE_MAX_CAPTURED 65536u

struct lograil_capture {
    uint32_t magic;
    uint32_t version;
    uint32_t pid;  /* The thread, as the kernel names it. */
    uint32_t tgid; /* The process. */
    uint64_t cgroup_id;
    uint64_t time_ns; /* Since the Unix epoch, or 0. */
    uint32_t stream;  /* The file descriptor. */
    uint32_t written;
    uint32_t captured; /* The first of the written bytes. */
    uint32_t reserved; /* 0 */
    uint8_t payload[];
};

#define LOGRAIL_CAPTURE_AT(field, offset) \
    _Static_assert(__builtin_offsetof(struct lograil_capture, field) == offset, "the place of " #field)
LOGRAIL_CAPTURE_AT(version, 4);
LOGRAIL_CAPTURE_AT(pid, 8);
LOGRAIL_CAPTURE_AT(tgid, 12);
LOGRAIL_CAPTURE_AT(cgroup_id, 16);
LOGRAIL_CAPTURE_AT(time_ns, 24);
LOGRAIL_CAPTURE_AT(stream, 32);
LOGRAIL_CAPTURE_AT(written, 36);
LOGRAIL_CAPTURE_AT(captured, 40);
LOGRAIL_CAPTURE_AT(payload, 48);
#undef LOGRAIL_CAPTURE_AT

#endif
