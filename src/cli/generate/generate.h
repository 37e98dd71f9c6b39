/* Files that are made from the tables of commands and options. Each goes to standard output. */
#pragma once

#include "config/component.h"

void gp_print_manual(GpRegistry stages);
void gp_print_completion(GpRegistry stages);
void gp_print_schema(GpRegistry stages);
