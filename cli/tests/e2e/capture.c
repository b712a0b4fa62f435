/* Writes what a probe would for two processes that log side by side. */
#include "lograil_capture.h"
#include <stdio.h>
#include <string.h>

static void capture(uint64_t second, uint32_t tgid, uint32_t stream, const char *text, uint32_t missing) {
    struct lograil_capture record = {
        .magic = LOGRAIL_CAPTURE_MAGIC,
        .version = LOGRAIL_CAPTURE_VERSION,
        .pid = tgid + 1,
        .tgid = tgid,
        .cgroup_id = 1ull << 40,
        .time_ns = (1767225600 + second) * 1000000000,
        .stream = stream,
        .written = strlen(text) + missing,
        .captured = strlen(text),
    };
    fwrite(&record, sizeof record, 1, stdout);
    fputs(text, stdout);
}

int main(void) {
    capture(0, 10, 1, "caf\xC3", 0);
    capture(0, 20, 1, "other\r\nno newline", 0);
    capture(0, 10, 2, "error\n", 0);
    capture(1, 10, 1, "\xA9\nlong wri", 500);
    capture(9, 10, 1, "later\nlast", 0);
    return 0;
}
