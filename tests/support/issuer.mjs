// An OpenID provider whose one user agrees to everything. The paths under /test steer it.
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import Provider from "oidc-provider";

const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;
const { clients } = JSON.parse(process.argv[1]);

let state;
const reset = () => {
  state = { lifetime: 600, delay: 0, deny: false, registers: true, grants: [], issued: [] };
  state.headers = [];
};
reset();

const provider = new Provider(issuer, {
  clients,
  scopes: ["openid", "offline_access", "read", "write"],
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ scope: "read write", audience }),
    },
  },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  rotateRefreshToken: true,
  ttl: { AccessToken: () => state.lifetime, ClientCredentials: () => state.lifetime },
});

const find = async (token) =>
  (await provider.AccessToken.find(token)) ??
  (await provider.ClientCredentials.find(token)) ??
  (await provider.RefreshToken.find(token));

async function agree(ctx) {
  if (state.deny) return { error: "access_denied" };
  const { params } = await provider.interactionDetails(ctx.req, ctx.res);
  const grant = new provider.Grant({ accountId: "tester", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  return { login: { accountId: "tester" }, consent: { grantId: await grant.save() } };
}

provider.use(async (ctx, next) => {
  state.headers = [...new Set([...state.headers, ...Object.keys(ctx.headers)])];
  if (ctx.path === "/test/state") {
    if (ctx.query.reset) reset();
    ctx.body = Object.assign(state, JSON.parse(ctx.query.set ?? "{}"));
  } else if (ctx.path === "/test/token") {
    const token = await find(ctx.query.token);
    if (ctx.query.destroy) await token?.destroy();
    ctx.body = token && !token.isExpired ? { scope: token.scope ?? "", aud: token.aud } : {};
  } else if (ctx.path.startsWith("/interaction/")) {
    ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, await agree(ctx)));
  } else if (ctx.path === "/reg" && !state.registers) {
    ctx.status = 403;
  } else if (ctx.path === "/token") {
    await sleep(state.delay * 1000);
    await next();
    state.grants.push(ctx.body.error ?? ctx.oidc.params.grant_type);
    state.issued.push(...[ctx.body.access_token, ctx.body.refresh_token].filter(Boolean));
  } else {
    await next();
  }
});

server.on("request", provider.callback());
process.stdout.write(`${issuer}\n`);
console.info = console.warn = () => {};
