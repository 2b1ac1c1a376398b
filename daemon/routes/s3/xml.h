/* S3's documents and errors. */
#pragma once

#include "daemon/http/error_form.h"
#include "proto/spec/text.h"

#define XML_MEDIA_TYPE "application/xml"

/* An error's Code follows from its status, unless s3_error_code has named one. */
extern const struct error_form s3_error_form;
/* Names the Code of an error that is set, with the status 403, 404 or 416. Returns false. */
bool s3_error_code(struct error *error, const char *code);

/* The declaration and the start tag of a document, and its end tag. */
void xml_begin(FILE *out, const char *root);
void xml_end(FILE *out, const char *root);
/* An element of any bytes. What XML cannot hold becomes U+FFFD. */
void xml_element(FILE *out, const char *tag, struct text value);
/* Whether xml_element keeps all of it. */
bool xml_can_hold(struct text value);
