import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["jobserver/**/*.js", "docs/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["scripts/**/*.js"], languageOptions: { globals: globals.node } },
];
