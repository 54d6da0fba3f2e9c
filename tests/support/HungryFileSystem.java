import java.io.IOException;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;

/** Needs 700 MB of heap at one point of the job commit of a table under the directory in fs.hungry.directory. */
public class HungryFileSystem extends LocalFileSystem {
    static volatile Object sink;

    @Override
    public boolean rename(Path source, Path target) throws IOException {
        boolean isPublishing = !target.toString().contains("_temporary");
        allocateAt("before", isPublishing, target);
        boolean isRenamed = super.rename(source, target);
        allocateAt("during", isPublishing, target);
        return isRenamed;
    }

    @Override
    public boolean delete(Path path, boolean recursive) throws IOException {
        boolean isDeleted = super.delete(path, recursive);
        allocateAt("after", path.getName().equals("_temporary"), path);
        return isDeleted;
    }

    private void allocateAt(String point, boolean isCommitting, Path path) {
        if (isCommitting && point.equals(getConf().get("fs.hungry.point"))
                && path.toString().contains(getConf().get("fs.hungry.directory"))) {
            sink = new byte[700 << 20];
            sink = null;
        }
    }
}
