// Posts with Node's own fetch, and prints the answer. Arguments: URL BODY.
// Debian's versions of Node ignore NODE_USE_ENV_PROXY, so undici supplies the route.
const { ProxyAgent, setGlobalDispatcher } = require("undici");

const proxy = new URL(process.env.https_proxy);
const login = btoa(decodeURIComponent(`${proxy.username}:${proxy.password}`));
const token = proxy.password ? `Basic ${login}` : undefined;
setGlobalDispatcher(new ProxyAgent({ uri: proxy.origin, token }));

const [url, body] = process.argv.slice(2);
fetch(url, { method: "POST", body }).then(async (response) => {
  console.log(response.status, response.statusText);
  console.log(await response.text());
});
