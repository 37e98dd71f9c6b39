#pragma once

/* If stderr is the journal, log lines go there with fields of their own. */
void gp_use_journal_if_connected(void);
