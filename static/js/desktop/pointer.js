/** Marks where the desktop's pointer is while someone else moves it. */
export function followPointer(session, { screen, pointer }) {
  session.addEventListener("pointer", ({ detail: { x, y } }) => {
    const canvas = screen.querySelector("canvas");
    const scale = canvas.clientWidth / canvas.width;
    pointer.style.translate = `${canvas.offsetLeft + x * scale}px ${canvas.offsetTop + y * scale}px`;
    pointer.hidden = false;
  });
  session.addEventListener("disconnect", () => (pointer.hidden = true));
  screen.onpointermove = () => (pointer.hidden = true);
}
