FROM node:24-slim AS build
WORKDIR /source
COPY . .
RUN npm ci && npm pack --pack-destination /tmp

FROM node:24-slim
COPY --from=build /tmp/craftbus-*.tgz /tmp/
RUN npm install --global /tmp/craftbus-*.tgz ioredis@6 @nats-io/transport-node@3 && npm cache clean --force
USER node
WORKDIR /config
ENTRYPOINT ["craftbus"]
CMD ["relay"]
