// A double of GitHub's API for the repository acme/shop.  usage: node github.mjs SCHEMAS REPOSITORY SOCKET
//
// GitHub's own GraphQL schema validates and answers each query. Each REST request must be an operation of its OpenAPI
// description, and each answer has only fields that this declares. REPOSITORY is a bare git repository, and gh is to
// use SOCKET. It prints a loopback port, on which a test posts {"do": NAME, ...} for one of `controls`.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [schemas, bare, socket] = process.argv.slice(2);
const { buildClientSchema, graphql } = createRequire(`${schemas}/`)("graphql");
const read = (file) => JSON.parse(readFileSync(`${schemas}/${file}`));
const schema = buildClientSchema(read("node_modules/@octokit/graphql-schema/schema.json"));
const description = read("api.github.com.json");
const SITE = "https://github.com/acme/shop";
const PERMISSIONS = { owner: "admin", writer: "write", stranger: "read" };

const issues = [], pulls = [], runs = [], requests = [], violations = [];
let fault = null, lastId = 0;

const git = (...args) => execFileSync("git", ["-C", bare, ...args], { encoding: "utf8", stdio: "pipe" }).trim();
const user = (login) => ({ __typename: "User", id: login, login, name: login });
const list = (nodes) => ({ nodes, totalCount: nodes.length, pageInfo: { hasNextPage: false } });
const nextNumber = () => issues.length + pulls.length + 1;
const headOf = (pull) => pull.mergedHead ?? git("rev-parse", pull.headRefName);
const mergedTree = (pull) => {
  try {
    return git("merge-tree", "--write-tree", pull.baseRefName, headOf(pull));
  } catch {
    return null;
  }
};
const comment = ({ author, body }) => ({
  id: `C${++lastId}`, body, author: user(author), authorAssociation: "COLLABORATOR", state: "SUBMITTED", isMinimized: false,
  createdAt: new Date().toISOString(), includesCreatedEdit: false, reactionGroups: [], url: SITE, viewerDidAuthor: false,
});

const pullNode = (pull) => {
  const oid = headOf(pull), checks = runs.filter((run) => run.head === oid);
  return {
    ...pull, __typename: "PullRequest", headRefOid: oid, isDraft: false, isCrossRepository: false, author: user("owner"),
    headRepositoryOwner: user("acme"), mergeable: mergedTree(pull) ? "MERGEABLE" : "CONFLICTING",
    baseRef: { target: { __typename: "Commit", oid: git("rev-parse", pull.baseRefName) } },
    commits: list([{ commit: { oid, statusCheckRollup: checks.length ? { contexts: list(checks) } : null } }]),
    latestOpinionatedReviews: list([]), reviews: list([]), comments: list(pull.comments),
    reviewThreads: list(pull.threads.map((thread) => ({ ...thread, comments: list(thread.comments) }))),
  };
};
const find = (all, number) => {
  const found = all.find((one) => one.number === number);
  if (!found) throw new Error(`Could not resolve to an issue or pull request with the number of ${number}.`);
  return found;
};
const repository = {
  id: "R1", databaseId: 1, name: "shop", owner: user("acme"), description: "", sshUrl: "git@github.com:acme/shop.git", hasIssuesEnabled: true, hasWikiEnabled: false,
  isPrivate: true, viewerPermission: "ADMIN", defaultBranchRef: { name: "main" }, parent: null, mergeCommitAllowed: true,
  rebaseMergeAllowed: true, squashMergeAllowed: true, issueTemplates: [], pullRequestTemplates: [],
  issues: () => list(issues),
  issueOrPullRequest: ({ number }) => {
    const found = find([...issues, ...pulls], number);
    return found.threads ? pullNode(found) : { ...found, comments: list(found.comments) };
  },
  pullRequest: ({ number }) => {
    const node = pullNode(find(pulls, number));
    return fault === "partial" ? { ...node, reviewThreads: () => { throw new Error("Something went wrong"); } } : node;
  },
  pullRequests: ({ headRefName, states }) =>
    list(pulls.filter((pull) => pull.headRefName === headRefName && (states ?? [pull.state]).includes(pull.state)).map(pullNode)),
};
const rootValue = {
  viewer: user("owner"),
  repository: ({ owner, name }) => (`${owner}/${name}` === "acme/shop" ? repository : null),
  node: ({ id }) => repository.issueOrPullRequest([...issues, ...pulls].find((one) => one.id === id)),
  createPullRequest: ({ input }) => {
    const number = nextNumber();
    pulls.push({ ...input, id: `P${number}`, number, url: `${SITE}/pull/${number}`, state: "OPEN", threads: [], comments: [], updated: 0 });
    return { pullRequest: pullNode(pulls.at(-1)) };
  },
};

const merge = (pull) => {
  const [head, base] = [headOf(pull), git("rev-parse", pull.baseRefName)];
  const sha = git("commit-tree", mergedTree(pull), "-p", base, "-p", head, "-m", `Merge pull request #${pull.number}`);
  git("update-ref", `refs/heads/${pull.baseRefName}`, sha, base);
  Object.assign(pull, { state: "MERGED", mergedHead: head });
  return sha;
};

// By the paths of the OpenAPI description, below the repository.
const operations = {
  "get /pulls": () => [200, pulls.map((pull) => ({ number: pull.number, state: pull.state, updated_at: `${pull.updated}`, head: { sha: headOf(pull) }, base: { sha: git("rev-parse", pull.baseRefName) } }))],
  "get /commits/{ref}/status": ([sha]) => [200, { sha, statuses: [] }],
  "get /commits/{ref}/check-runs": ([sha]) => [200, { check_runs: runs.filter((run) => run.head === sha).map((run) => ({ id: run.databaseId, conclusion: run.conclusion })) }],
  "get /collaborators/{username}/permission": ([login]) => [200, { permission: PERMISSIONS[login] }],
  "get /actions/jobs/{job_id}/logs": ([id]) => [302, "", { location: `https://logs.example/${id}` }],
  "put /pulls/{pull_number}/merge": ([number], { sha }) => {
    const pull = find(pulls, Number(number));
    if (sha !== headOf(pull)) return [409, { message: "Head branch was modified. Review and try the merge again." }];
    return [200, { sha: merge(pull), merged: true, message: "Pull Request successfully merged" }];
  },
};

const resolve = (part) => (part?.$ref ? resolve(part.$ref.split("/").slice(1).reduce((at, key) => at[key], description)) : part);
const checkFields = (value, declared, place) => {
  const { items, properties } = resolve(declared) ?? {};
  if (Array.isArray(value)) return value.forEach((item) => checkFields(item, items, place));
  for (const [key, inner] of Object.entries(typeof value === "object" && value ? value : {})) {
    if (!properties?.[key]) violations.push(`${place} has no ${key}`);
    else checkFields(inner, properties[key], `${place}.${key}`);
  }
};

const rest = (method, url, body) => {
  for (const [name, answer] of Object.entries(operations)) {
    const [verb, path] = name.split(" ");
    const match = verb === method && url.pathname.match(`^/repos/acme/shop${path.replace(/{\w+}/g, "([^/]+)")}$`);
    if (!match) continue;
    const operation = description.paths[`/repos/{owner}/{repo}${path}`][verb];
    for (const [key, value] of url.searchParams) {
      const parameter = operation.parameters.map(resolve).find((one) => one.name === key);
      if (!parameter || !(parameter.schema.enum ?? [value]).includes(value)) violations.push(`${name} takes no ${key}=${value}`);
    }
    checkFields(body, operation.requestBody?.content["application/json"].schema, name);
    const result = answer(match.slice(1), body), declared = resolve(operation.responses[result[0]]);
    if (!declared) violations.push(`${name} never answers ${result[0]}`);
    checkFields(result[1], declared?.content?.["application/json"].schema, name);
    return result;
  }
  violations.push(`${method} ${url.pathname} is unknown`);
  return [404, { message: "Not Found" }];
};

const api = async (request, body) => {
  const url = new URL(request.url, "https://api.github.com");
  if (request.headers.host === "logs.example") return [200, runs.find((run) => `/${run.databaseId}` === url.pathname).log];
  if (request.headers.authorization !== "token made-up-login") return [401, { message: "Bad credentials" }];
  if (fault === "outage") return [502, "<html>Bad gateway</html>"];
  if (fault === "limit") return [429, { message: "You have exceeded a secondary rate limit." }, { "retry-after": "3" }];
  if (url.pathname !== "/graphql") return rest(request.method.toLowerCase(), url, body);
  const result = await graphql({ schema, rootValue, source: body.query, variableValues: body.variables });
  violations.push(...(result.errors ?? []).filter((error) => !error.path).map((error) => error.message));
  return [200, result];
};

const controls = {
  issue: ({ author, title, body }) => {
    const number = nextNumber();
    issues.push({ __typename: "Issue", id: `I${number}`, number, url: `${SITE}/issues/${number}`, title, body, author: user(author), comments: [] });
    return number;
  },
  check: ({ head, passes, log }) => {
    const steps = ["##[group]Run npm ci", "an earlier step", "##[group]Run npm test", "\x1b[31m1 failed\x1b[0m", log, "##[error]Process completed with exit code 1."];
    runs.push({
      __typename: "CheckRun", head, databaseId: ++lastId, name: "test", status: "COMPLETED", conclusion: passes ? "SUCCESS" : "FAILURE",
      checkSuite: { workflowRun: { event: "pull_request", workflow: { name: "CI" } } },
      log: steps.map((line) => `2027-01-01T10:00:00.0000000Z ${line}\n`).join(""),
    });
  },
  comment: ({ number, path, ...said }) => {
    const pull = find(pulls, number);
    pull.threads.push({ isResolved: false, path, line: 1, comments: [comment(said)] });
    pull.updated++;
  },
  merge: ({ number }) => merge(find(pulls, number)),
  pull: ({ number }) => find(pulls, number),
  fault: ({ kind }) => void (fault = kind),
  requests: () => requests,
  violations: () => violations,
};

const serve = (handle) =>
  createServer(async (request, response) => {
    const text = Buffer.concat(await request.toArray()).toString();
    const [status, value, headers] = await handle(request, text ? JSON.parse(text) : null);
    const body = typeof value === "string" ? value : JSON.stringify(value ?? null);
    const etag = `W/"${createHash("sha1").update(body).digest("hex")}"`;
    const isSame = status === 200 && request.headers["if-none-match"] === etag;
    const type = typeof value === "string" ? "text/plain" : "application/json";
    if (handle === api) requests.push({ path: request.url, status: isSame ? 304 : status, at: Date.now(), pulls: text.split("...Report").length - 1 });
    response.writeHead(isSame ? 304 : status, { "content-type": type, etag, ...headers }).end(isSame ? undefined : body);
  });

serve(api).listen(socket, () => {
  const control = serve((_, wanted) => [200, { result: controls[wanted.do](wanted) ?? null }]);
  control.listen(0, "127.0.0.1", () => console.log(control.address().port));
});
