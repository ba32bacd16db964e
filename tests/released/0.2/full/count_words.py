def run(args, ctx):
    return {"words": len(args["text"].split())}
