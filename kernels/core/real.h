#pragma once

/* A constant, ready for either working type. */
struct real {
    double f64;
    float f32;
};
