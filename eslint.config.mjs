import { createRequire } from "node:module";

const require = createRequire(new URL("tests/", import.meta.url));

export default [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: require("globals").browser } },
];
