// A proxy that plays Claude Code's token endpoint for every host.  usage: oauth.js KEY CERTIFICATE LOGFILE
// It prints the loopback port that it listens on, and logs each refresh token that is spent. One works once.
const fs = require('fs'), http = require('http'), https = require('https');
const [key, cert, log] = process.argv.slice(2);
const spent = new Set();

const endpoint = https.createServer({ key: fs.readFileSync(key), cert: fs.readFileSync(cert) }, async (request, response) => {
  let body = '';
  for await (const piece of request) body += piece;
  const answer = (status, value) => response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
  if (!request.url.endsWith('/oauth/token')) return answer(404, {});
  const token = JSON.parse(body).refresh_token;
  fs.appendFileSync(log, `${token}\n`);
  if (spent.has(token)) return answer(400, { error: 'invalid_grant' });
  spent.add(token);
  // As slow as a real one, so that a second refresh would overlap it.
  setTimeout(() => answer(200, { access_token: 'new-access', refresh_token: 'new-refresh', expires_in: 28800, scope: 'user:inference' }), 1000);
});

const proxy = http.createServer().on('connect', (_, socket) => {
  socket.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
  endpoint.emit('connection', socket);
});
proxy.listen(0, '127.0.0.1', () => console.log(proxy.address().port));
