// A page's state is in its address, so that it can be linked to, and survives Back and a reload.
// `show` is given that state at first and after every change. The result makes a change.
function followAddress(show) {
  let wasTyping = false;
  const state = () => new URLSearchParams(location.hash.slice(1));
  addEventListener("hashchange", () => {
    wasTyping = false;
    show(state(), true);
  });
  show(state(), true);
  return (key, values, isTyping = false) => {
    const next = state();
    next.delete(key);
    for (const value of values) next.append(key, value);
    // One Back undoes a whole word.
    history[isTyping && wasTyping ? "replaceState" : "pushState"](null, "", `#${next}`);
    wasTyping = isTyping;
    show(next, false);
  };
}

const wordsOf = (filter) => (filter ?? "").toLowerCase().split(/\s+/).filter(Boolean);
const ifAny = (value) => (value ? [value] : []);
