// A request as code. Where there is a token, each snippet takes it from the variable TOKEN.

function shellWord(text) {
  return /^[\w.,:=/+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

// Words in lines of a readable length. `between` goes where a line is broken.
function wrapped(words, between) {
  const lines = [words[0]];
  for (const word of words.slice(1)) {
    if (lines.at(-1).length + word.length < 80) lines[lines.length - 1] += " " + word;
    else lines.push(word);
  }
  return lines.join(between);
}

function fileNameOf(spec) {
  const format = valueOf(spec, "format")?.trim().toLowerCase() ?? "raw";
  return "tensor." + ({ raw: "bin", protobuf: "pb" }[format] ?? format);
}

function curlCommand(path, fileName) {
  const words = ["curl --fail", `-o ${shellWord(fileName)}`, shellWord(DAEMON_URL + path)];
  if (token) words.splice(1, 0, '-H "Authorization: Bearer $TOKEN"');
  return wrapped(words, " \\\n    ");
}

function curlSnippet(spec) {
  return curlCommand(tensorPath(spec), fileNameOf(spec));
}

function commandSnippet(spec) {
  const words = ["tensorwell get", ...spec.map(([key, value]) => shellWord(`${key}=${value}`))];
  words.push(`--server ${shellWord(DAEMON_URL)}`, `-o ${fileNameOf(spec)}`);
  if (token) words.push("--token-file /dev/stdin");
  return (token ? 'printf %s "$TOKEN" | ' : "") + wrapped(words, " \\\n    ");
}

// A number goes bare only if Python keeps all that it says. Any value may be a string, and JSON's
// strings are Python's too.
function pythonValue(value, schema) {
  const takesNumber = /number|integer/.test(schema?.type);
  const isInteger = /^(0|-?[1-9]\d*)$/.test(value);
  const isShortDecimal = /^-?\d+\.\d+$/.test(value) && value.length < 16;
  return takesNumber && (isInteger || isShortDecimal) ? value : JSON.stringify(value);
}

function pythonShape(canonical) {
  const extents = valueOf(canonical, "shape").match(/\d+/g) ?? [];
  return `(${extents.join(", ")}${extents.length === 1 ? "," : ""})`;
}

function pythonArguments(spec, info, canonical) {
  const keywords = without(withoutFormat(spec, canonical), "shape").map(([key, value]) => {
    const name = key === "lambda" ? "rate" : key; // the one alias that Python reserves
    return `${name}=${pythonValue(value, info.keys[name])}`;
  });
  const all = [pythonShape(canonical), ...keywords];
  const line = all.join(", ");
  return line.length > 80 ? `\n    ${wrapped(all.map((item) => item + ","), "\n    ")}\n` : line;
}

function pythonSnippet(spec, info, canonical) {
  const credentials = token ? ', token=os.environ["TOKEN"]' : "";
  return `${token ? "import os\n" : ""}import tensorwell

client = tensorwell.Client(${JSON.stringify(DAEMON_URL)}${credentials})
x = client.tensor(${pythonArguments(spec, info, canonical)})`;
}

function inProcessSnippet(spec, info, canonical) {
  return `import tensorwell

x = tensorwell.tensor(${pythonArguments(spec, info, canonical)})`;
}

function cSnippet(spec, info, canonical) {
  const calls = [
    `tw_client_open(${JSON.stringify(DAEMON_URL)}, &client)`,
    ...(token ? ['tw_client_set_token(client, getenv("TOKEN"))'] : []),
    "tw_stream(client, spec, 0, TW_TO_END, take, stdout, NULL)",
  ];
  return `/* cc fetch.c $(pkg-config --cflags --libs tensorwell) && ./a.out > tensor.bin */
#include <stdio.h>
#include <stdlib.h>
#include <tensorwell.h>

static int take(void *file, const void *data, size_t length)
{
    return fwrite(data, 1, length, file) != length;
}

int main(void)
{
    const char *spec = "${queryOf(withoutFormat(spec, canonical))}";
    tw_client *client = NULL;
    int ok = ${calls.join(" == TW_OK &&\n             ")} == TW_OK;
    if (!ok)
        fprintf(stderr, "%s\\n", tw_error_message());
    tw_client_close(client);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}`;
}

function tensorSnippets(spec, info, canonical) {
  return {
    curl: curlSnippet(spec),
    "Command line": commandSnippet(spec),
    Python: pythonSnippet(spec, info, canonical),
    "Python, no daemon": inProcessSnippet(spec, info, canonical),
    C: cSnippet(spec, info, canonical),
  };
}
