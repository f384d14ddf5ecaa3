// One shell for any number of viewers, as a server on node-pty and ws would share it.
const { spawn } = require("node-pty");
const { WebSocketServer } = require("ws");

const [port, cols, rows] = process.argv.slice(2).map(Number);
const shell = spawn("bash", ["--norc"], { cols, rows, encoding: null });
const server = new WebSocketServer({ host: "127.0.0.1", port, perMessageDeflate: false });

shell.onData((output) => server.clients.forEach((viewer) => viewer.send(output)));
server.on("connection", (viewer) => {
  viewer.on("message", (keys) => shell.write(keys));
  viewer.on("error", () => {});
});
