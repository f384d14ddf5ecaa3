const FIRST_RETRY_MS = 200;
const SLOWEST_RETRY_MS = 3000;

/** Open a WebSocket, and open it again whenever it closes. */
export function keepConnected(path, { opened, received, closed }) {
  let delay = FIRST_RETRY_MS;

  function connect() {
    const socket = new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      delay = FIRST_RETRY_MS;
      opened(socket);
    };
    socket.onmessage = (event) => received(event.data);
    socket.onclose = () => {
      closed();
      setTimeout(connect, delay);
      delay = Math.min(delay * 2, SLOWEST_RETRY_MS);
    };
  }

  connect();
}
