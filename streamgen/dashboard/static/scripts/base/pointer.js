// A click is lost if its link is moved or replaced between the press and the release.

const LONGEST_PRESS = 3 * SECOND;
const press = { over: Promise.resolve(), end: () => {} };

// Whatever redraws with news from the source waits for this first.
const released = () => press.over;

addEventListener("pointerdown", ({ target }) => {
  if (!target.closest?.("a, button")) return;
  press.end();
  press.over = new Promise((resolve) => {
    press.end = resolve;
    setTimeout(resolve, LONGEST_PRESS);
  });
});
// The click follows the release, in the same task.
for (const ending of ["pointerup", "pointercancel"])
  addEventListener(ending, () => setTimeout(press.end));
