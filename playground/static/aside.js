// The sidebar: the tour, the sample shop, the tracker and the examples.

import { byId, el, formatTime, sync } from "./dom.js";

let price;

export function syncAside({ examples, check, shop }, send) {
  const button = ({ meaning, command }) =>
    el("button", { class: "command", click: () => send(command) }, meaning, el("code", {}, command));
  sync(byId("first"), examples.slice(0, 1), button);
  sync(byId("tools"), examples.slice(1, 3), button);
  sync(byId("examples"), examples.slice(3), button);

  sync(byId("check"), [check ?? "/watch check 1"], (command) => el("code", {}, command));
  byId("check").disabled = !check;
  byId("check").onclick = () => send(check);

  byId("shop").href = shop.url;
  byId("tracker").href = `${shop.url}/tracker/`;
  if (shop.price !== price) byId("price").value = price = shop.price;
  const orders = shop.orders.map((order, index) => ({ ...order, number: index + 1 })).reverse();
  sync(byId("orders"), orders.length ? orders.slice(0, 20) : [null], renderOrder);
}

export function listenForPrices(post) {
  byId("pricing").addEventListener("submit", async (event) => {
    event.preventDefault();
    const { error } = await post("price", { price: byId("price").value });
    byId("priced").textContent = error ?? "Saved. The next check will see it.";
  });
  byId("price").addEventListener("input", () => (byId("priced").textContent = ""));
}

function renderOrder(order) {
  if (!order) return el("p", { class: "muted" }, "None yet. Nothing is ordered without an approval.");
  const heading = [el("b", {}, `Order ${order.number} `), el("small", {}, formatTime(new Date(order.at)))];
  return el("div", { class: "order" }, heading, el("pre", {}, order.payload));
}
