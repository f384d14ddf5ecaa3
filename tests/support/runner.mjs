// An Actions runner on Node's own WebSocket. It prints each input, and never confirms a "!".
const [url, name] = process.argv.slice(2);
const socket = new WebSocket(url, "cfr1-framed-io-v2");
socket.binaryType = "arraybuffer";

const print = (text) => socket.send(Buffer.from(`CFR1\x04\x00${text}`));
const record = (fact) => console.log(JSON.stringify(fact));

socket.onopen = () => print(`${name} is listening\r\n`);
socket.onclose = ({ code, reason }) => record({ code, reason });
socket.onmessage = ({ data }) => {
  const frame = Buffer.from(data);
  const generationAt = 6 + frame[5];
  const bodyAt = generationAt + 1 + frame[generationAt];
  const keys = frame.subarray(bodyAt).toString();
  record(keys);
  print(keys);
  if (keys !== "!") socket.send(Buffer.concat([Buffer.from("CFR1\x06"), frame.subarray(5, bodyAt), Buffer.of(1)]));
};
