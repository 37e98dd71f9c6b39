/* The text of a done list, in formats 1 and 2. docs/reference/files.md describes both. */
#pragma once

#include "io/file/input_files.h"

typedef struct {
    uint64_t recipe; /* 0 if it is not known */
    GpInputVersion version;
    uint64_t next_seq;
    bool is_format_1; /* it has only these two: */
    int64_t bytes, modified_ns;
} GpDoneEntry;

typedef struct {
    GHashTable *entries; /* the last GpDoneEntry of each absolute path */
    GHashTable *reloads; /* from a recipe to an earlier one that it counts as; both are uint64_t */
    uint64_t next_seq;
} GpDoneText;

/* Returns false unless `text` is empty or has a known heading. Damaged lines are left out. It
 * overwrites `text`, and `done` must be cleared either way. */
bool gp_done_text_parse(GpDoneText *done, char *text);
void gp_done_text_clear(GpDoneText *done);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpDoneText, gp_done_text_clear)

/* The same value for all the recipes that reloads have joined. */
uint64_t gp_done_text_first_recipe(const GpDoneText *done, uint64_t recipe);

/* The whole list in format 2, and lines to append to that, as text to free. */
GString *gp_done_text_format(const GpDoneText *done);
char *gp_done_entry_line(const char *file, const GpDoneEntry *entry);
char *gp_done_reload_line(uint64_t earlier, uint64_t later);
