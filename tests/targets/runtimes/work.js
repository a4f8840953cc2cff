// usage: node work.js keep|churn|native EXTENSION
const [mode, path] = process.argv.slice(2);
const extension = { exports: {} };
process.dlopen(extension, path);
const kept = [];
const recent = [];

function step() {
  for (let index = 0; index < 10; index++) {
    recent[index] = new Array(120).fill(index);
    if (mode === "keep") kept.push(recent[index]);
  }
  if (mode === "native") extension.exports();
}

setInterval(step, 1);
console.log("ready");
