"""Random uses of every non-blocking data command whose reply two servers must agree on."""

TEMPLATES = """
APPEND s v|DECR s|DECRBY s n|GET s|GET s|GET s|GETDEL s|GETEX s PERSIST|GETRANGE s n n|GETSET s v
INCR s|INCRBY s n|INCRBYFLOAT s 1.5|LCS s s|MGET s s h s|MGET s|MSET s v s v s n|MSET s v s
MSETNX s v s v|PSETEX s 9000000 v|SET s v|SET s n|SET s v NX GET|SETEX s 9000 v|SETNX s v
SETRANGE s 2 v|STRLEN s|SUBSTR s 0 n|BITCOUNT s|BITFIELD s INCRBY u4 0 n|BITFIELD_RO s GET u4 0
BITOP XOR s s s|BITPOS s 1|GETBIT s 3|SETBIT s 3 1|PFADD p v|PFCOUNT p|PFCOUNT p p|PFMERGE p p|GET p
HDEL h v|HEXISTS h v|HGET h v|HGETALL h|HINCRBY h v n|HINCRBYFLOAT h v 0.5|HKEYS h|HLEN h
HMGET h v v|HMSET h v v|HRANDFIELD h 0|HSCAN h 0|HSET h v n|HSETNX h v v|HSTRLEN h v|HVALS h
LINDEX l n|LINSERT l BEFORE v v|LLEN l|LMOVE l l LEFT RIGHT|LMPOP 2 l l LEFT|LPOP l|LPOS l v
LPUSH l v n|LPUSHX l v|LRANGE l 0 -1|LREM l 0 v|LSET l n v|LTRIM l 0 5|RPOP l 2|RPOPLPUSH l l
RPUSH l v|RPUSHX l v|SORT l ALPHA|SORT l ALPHA STORE l|SORT_RO e|SADD e n n|SCARD e|SDIFF e e
SDIFFSTORE e e e|SINTER e e|SINTERCARD 2 e e|SINTERSTORE e e e|SISMEMBER e n|SMEMBERS e
SMISMEMBER e n n|SMOVE e e n|SPOP e 0|SRANDMEMBER e 0|SREM e n|SSCAN e 0|SUNION e e
SUNIONSTORE e e e|ZADD z n v n v|ZCARD z|ZCOUNT z n n|ZDIFF 2 z z|ZDIFFSTORE z 2 z z|ZINCRBY z n v
ZINTER 2 z z|ZINTERCARD 2 z z|ZINTERSTORE z 2 z z|ZLEXCOUNT z - +|ZMPOP 2 z z MIN|ZMSCORE z v v
ZPOPMAX z|ZPOPMIN z|ZRANDMEMBER z 0|ZRANGE z 0 -1 WITHSCORES|ZRANGEBYLEX z - +|ZRANGEBYSCORE z n n
ZRANGESTORE z z 0 2|ZRANK z v|ZREM z v|ZREMRANGEBYLEX z - -|ZREMRANGEBYRANK z 4 5
ZREMRANGEBYSCORE z n n|ZREVRANGE z 0 -1|ZREVRANGEBYLEX z + -|ZREVRANGEBYSCORE z n n|ZREVRANK z v
ZSCAN z 0|ZSCORE z v|ZUNION 2 z z|ZUNIONSTORE z 2 z z|ZUNION n z|GEOADD g n n v|GEODIST g v v
GEOHASH g v|GEOPOS g v|GEORADIUS g 1 1 500 km ASC|GEORADIUS g 1 1 500 km STORE g
GEORADIUS_RO g 1 1 500 km ASC|GEORADIUSBYMEMBER g v 500 km STORE g|GEORADIUSBYMEMBER_RO g v 500 km
GEOSEARCH g FROMLONLAT 1 1 BYRADIUS 500 km ASC|GEOSEARCHSTORE g g FROMLONLAT 1 1 BYRADIUS 500 km
XADD x 1-* v v|XACK x grp 1-1|XAUTOCLAIM x grp me 0 0|XCLAIM x grp me 0 1-1|XDEL x 1-2|XLEN x
XGROUP CREATE x grp 0 MKSTREAM|XGROUP CREATECONSUMER x grp you|XGROUP DELCONSUMER x grp you
XGROUP SETID x grp 0|XGROUP DESTROY x other|XINFO GROUPS x|XINFO STREAM x|XINFO HELP|XPENDING x grp
XRANGE x - +|XREAD STREAMS x x 0 0|XREADGROUP GROUP grp me STREAMS x >|XREVRANGE x + -|XSETID x 1-99
XTRIM x MAXLEN 3|COPY * *|COPY s s DB 1 REPLACE|DEL * * *|DUMP s|EXISTS * * * *|EXPIRE * 9000
EXPIREAT * 1|EXPIRETIME none|MOVE * 1|MOVE * 0|OBJECT ENCODING *|OBJECT REFCOUNT h|PERSIST *
PEXPIRE * 9000000|PEXPIREAT * 1|PEXPIRETIME none|PTTL none|TTL none|RENAME s s|RENAMENX h h
RESTORE s 0 v|TOUCH * * *|TYPE *|UNLINK * *|MEMORY USAGE none|GET *|HGETALL *
EVAL return(redis.call('incr',KEYS[1])) 1 s|EVAL_RO return(redis.call('get',KEYS[1])) 1 s
PING|PING v|ECHO v|SELECT 0|SELECT 0|SELECT 1|SELECT 16|SELECT v|NOPE v|GET|OBJECT NOPE s
""".strip().replace("\n", "|").split("|")

SPLIT = {"MGET", "MSET", "DEL", "UNLINK", "EXISTS", "TOUCH"}
KINDS = "shlezgxp"
TAGS = ["red", "green", "blue"]  # One on each of the shards s0, s1 and s2.
VALUES = [b"a", b"b", b"", b"\r\n\0\xff", b"long" * 10]


def random_command(chance, templates=TEMPLATES, only_tag=None):
    """Keys carry hash tags: one for the whole command, unless it can be split."""
    words = chance.choice(templates).split()
    tag = only_tag or chance.choice(TAGS)

    def fill(word):
        if word == "v":
            return chance.choice(VALUES)
        if word == "n":
            return chance.randrange(-1, 5)
        if word == "none":
            return f"{{{tag}}}none"
        if word == "*" or (len(word) == 1 and word in KINDS):
            kind = chance.choice(KINDS) if word == "*" else word
            own_tag = chance.choice(TAGS) if words[0] in SPLIT and not only_tag else tag
            return f"{{{own_tag}}}{kind}{chance.randrange(2)}"
        return word

    name = words[0].lower() if chance.random() < 0.2 else words[0]
    return [name, *map(fill, words[1:])]
