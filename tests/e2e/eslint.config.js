// Paths are from the top of the repository, where scripts/lint runs ESLint.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-throw-literal": "error",
      "no-var": "error",
      "object-shorthand": "error",
      "prefer-const": "error",
    },
  },
  { files: ["src/admin/**/*.js", "client/*.js", "examples/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/e2e/**/*.js", "bench/colyseus/*.js"], languageOptions: { globals: globals.nodeBuiltin } },
];
