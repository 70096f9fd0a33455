FROM node:24-slim AS build
WORKDIR /source
COPY . .
RUN npm ci && npm pack --pack-destination /tmp

FROM node:24-slim
COPY --from=build /tmp/craftbus-*.tgz /tmp/
RUN npm install --global /tmp/craftbus-*.tgz ioredis@6 @nats-io/transport-node@3 && npm cache clean --force
# The relay writes its state file beside the config. A new named volume takes this owner.
RUN install -d -o node -g node /config
USER node
WORKDIR /config
ENTRYPOINT ["craftbus"]
CMD ["relay"]
