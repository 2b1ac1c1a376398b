/* The part of a program that says how likely each choice is. */
#pragma once

#include "kernels/generators/philox/indices/program.h"

/* The weights are as build_alias_table takes them. */
void set_categorical(struct weighted *law, const double weights[ALIAS_SLOTS], bool is_distinct);
/* Also gives the weights of the table's slots. */
void set_zipf(struct weighted *law, uint64_t high, double exponent, double weights[ALIAS_SLOTS]);

/* Roughly the chance that a distinct row of this length ends in a race. It is for costs alone. */
double chance_of_race(const struct weighted *law, const double weights[ALIAS_SLOTS],
                      uint64_t length);
