// CommonJS, because only `require` looks in NODE_PATH, where scripts/lint-js puts the packages.
const js = require("@eslint/js");

module.exports = [
  {
    ...js.configs.recommended,
    files: ["src/threadtap/translate/bridge/**/*.js"],
    // Codex runs the bridge in a bare V8 isolate. Each script declares what it takes and gives in
    // `/* global … */` and `/* exported … */` comments, so no browser or Node names are known here.
    languageOptions: { sourceType: "script" },
  },
];
